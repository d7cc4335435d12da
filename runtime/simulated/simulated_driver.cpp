#include "runtime/simulated/simulated_driver.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <utility>

namespace keel {

SimulatedDriver::SimulatedDriver(SimulatedGpus gpus)
    : gpus_(gpus), pinned_(gpus.count, gpus.pinnable_memory, 0) {
  const DeviceProperties& gpu = gpus.properties;
  for (DeviceId device = 0; device < gpus.count; ++device) {
    devices_.push_back({SimulatedMemory(device, gpu.total_memory, gpu.page_granularity),
                        SimulatedStreams(device)});
  }
}

template <typename Action>
auto SimulatedDriver::call(Call kind, DeviceId device, Action action) {
  return on(device, [&](Gpu& gpu) {
    gpu.has_context = gpu.has_context || kind != Call::describe;
    const std::size_t earlier = counts_[kind]++;
    const auto injected = injections_.find(kind);
    if (injected == injections_.end() || injected->second.at_count != earlier) return action(gpu);
    if (injected->second.failure == Failure::error) throw DriverError("injected driver failure");
    return decltype(action(gpu))();
  });
}

DeviceProperties SimulatedDriver::properties(DeviceId device) {
  return call(Call::describe, device, [&](Gpu&) {
    DeviceProperties gpu = gpus_.properties;
    gpu.has_host_pages = gpus_.has_host_pages && gpu.page_granularity > 0;
    return gpu;
  });
}

std::string SimulatedDriver::name(DeviceId device) {
  return call(Call::describe, device, [](Gpu&) { return std::string("Simulated GPU"); });
}

void SimulatedDriver::open(DeviceId device) {
  on(device, [](Gpu& gpu) { gpu.has_context = true; });
}

bool SimulatedDriver::in_primary_context(DeviceId device) {
  return on(device, [](Gpu& gpu) { return !gpu.streams.in_green_context(); });
}

std::string SimulatedDriver::why_pages_unsupported(DeviceId device, std::size_t /*addresses*/) {
  open(device);
  return gpus_.refuses_pages;
}

MemoryInfo SimulatedDriver::memory_info(DeviceId device) {
  open(device);
  return call(Call::describe, device, [](Gpu& gpu) { return gpu.memory.info(); });
}

std::optional<Address> SimulatedDriver::allocate_segment(DeviceId device, std::size_t size) {
  return call(Call::allocate_segment, device,
              [&](Gpu& gpu) { return gpu.memory.allocate_segment(size); });
}

void SimulatedDriver::free_segment(DeviceId device, Address start) {
  call(Call::free_segment, device, [&](Gpu& gpu) {
    if (gpu.streams.finish_all()) ++blocking_frees_;
    gpu.memory.free_segment(start);
  });
}

std::optional<Address> SimulatedDriver::allocate_pinned(DeviceId device, std::size_t size) {
  return call(Call::allocate_pinned, device, [&](Gpu&) { return pinned_.allocate_segment(size); });
}

std::vector<Range> SimulatedDriver::allocate_pinned_in_parts(DeviceId device, std::size_t size) {
  return call(Call::allocate_pinned, device, [&](Gpu&) {
    constexpr std::size_t kPartSize = 40_MiB;  // So that some pages lie in two.
    std::vector<Range> parts;
    if (size > pinned_.info().free) return parts;
    for (std::size_t done = 0; done < size; done += kPartSize) {
      const std::size_t bytes = std::min(kPartSize, size - done);
      if (const std::optional<Address> start = pinned_.allocate_segment(bytes))
        parts.push_back({*start, bytes});
    }
    return parts;
  });
}

void SimulatedDriver::free_pinned(DeviceId device, Address start) {
  call(Call::free_pinned, device, [&](Gpu& gpu) {
    gpu.streams.require_no_capture();
    if (gpu.streams.finish_all()) ++blocking_frees_;
    pinned_.free_segment(start);
  });
}

Address SimulatedDriver::reserve_addresses(DeviceId device, std::size_t size) {
  return call(Call::reserve, device, [&](Gpu& gpu) {
    require(*gpus_.refuses_pages == '\0', "this device refuses virtual memory");
    return gpu.memory.reserve(size);
  });
}

void SimulatedDriver::free_addresses(DeviceId device, Address start, std::size_t size) {
  on(device, [&](Gpu& gpu) { gpu.memory.unreserve({start, size}); });
}

std::optional<PageHandle> SimulatedDriver::create_page(DeviceId device, std::size_t size) {
  return call(Call::create_page, device,
              [&](Gpu& gpu) { return gpu.memory.create(size, /*on_host=*/false); });
}

std::optional<PageHandle> SimulatedDriver::create_host_page(DeviceId device, std::size_t size) {
  return call(Call::create_host_page, device, [&](Gpu& gpu) {
    require(gpus_.has_host_pages, "this GPU has no host pages");
    return gpu.memory.create(size, /*on_host=*/true);
  });
}

void SimulatedDriver::release_page(DeviceId device, PageHandle page) {
  call(Call::release_page, device, [&](Gpu& gpu) { gpu.memory.release(page); });
}

/// A real descriptor, so that it can pass through a real socket. Its count is the handle.
Descriptor SimulatedDriver::export_page(DeviceId device, PageHandle page) {
  return call(Call::share_page, device, [&](Gpu& gpu) {
    gpu.memory.require_handle(page);
    require(!gpu.memory.is_on_host(page), "exported a host page");
    Descriptor name(eventfd(0, EFD_CLOEXEC));
    require(eventfd_write(name.number(), static_cast<eventfd_t>(page)) == 0, "out of descriptors");
    return name;
  });
}

PageHandle SimulatedDriver::import_page(DeviceId device, const Descriptor& page) {
  return call(Call::share_page, device, [&](Gpu& gpu) {
    eventfd_t handle = 0;
    require(eventfd_read(page.number(), &handle) == 0, "imported what is not a page");
    eventfd_write(page.number(), handle);  // A descriptor can be imported any number of times.
    gpu.memory.retain(PageHandle{handle});
    return PageHandle{handle};
  });
}

bool SimulatedDriver::map(DeviceId device, Address start, std::size_t page_size,
                          std::span<const PageHandle> pages) {
  return call(Call::map, device, [&](Gpu& gpu) {
    for (std::size_t i = 0; i < pages.size(); ++i)
      gpu.memory.map({start + i * page_size, page_size}, pages[i]);
    return true;
  });
}

void SimulatedDriver::grant_access(DeviceId device, Address start, std::size_t size,
                                   DeviceId peer) {
  call(Call::grant_access, device, [&](Gpu& gpu) { gpu.memory.grant({start, size}, peer); });
}

void SimulatedDriver::unmap(DeviceId device, Address start, std::size_t size) {
  call(Call::unmap, device, [&](Gpu& gpu) {
    require_unused({start, size}, "unmapped under queued work");
    gpu.memory.unmap({start, size});
  });
}

void SimulatedDriver::open_segments(DeviceId device, DeviceId peer) {
  on(device, [&](Gpu& gpu) { gpu.memory.open_segments(peer); });
}

bool SimulatedDriver::is_segment(Location where) {
  return on(where.device, [&](Gpu& gpu) { return gpu.memory.is_segment(where.address); });
}

void SimulatedDriver::copy(Address to, Address from, std::size_t size, Stream stream) {
  call(Call::copy, stream.device, [&](Gpu&) {
    bytes_.write(touch(stream, {to, size}), bytes_.read(touch(stream, {from, size})));
    const auto in_segment = [this](Address address) {
      const DeviceId owner = SimulatedMemory::device_of(address);
      return owner == gpus_.count || devices_[owner].memory.is_segment(address);
    };
    if (in_segment(to) && in_segment(from)) return;
    for (const Address address : {to, from}) {
      const DeviceId owner = SimulatedMemory::device_of(address);
      require(owner == stream.device || owner == gpus_.count ||
                  devices_[owner].memory.is_granted({address, size}, stream.device),
              "copied directly to or from a peer without access to it");
    }
  });
}

void SimulatedDriver::copy_between(Location to, Location from, std::size_t size, Stream stream) {
  call(Call::copy_between, stream.device, [&](Gpu& gpu) {
    require(!gpu.streams.is_capturing(stream.id), "a capture forbids the peer copy");
    for (const Location where : {to, from}) require_on(where);
    bytes_.write(touch(stream, {to.address, size}),
                 bytes_.read(touch(stream, {from.address, size})));
  });
}

void SimulatedDriver::fill(Range addresses, std::byte value, Stream stream) {
  call(Call::fill, stream.device, [&](Gpu&) {
    require_on({stream.device, addresses.start});
    bytes_.write(touch(stream, addresses), {{{addresses.size, value}}});
  });
}

void SimulatedDriver::read(std::span<std::byte> to, Address from, Stream stream) {
  call(Call::copy, stream.device, [&](Gpu& gpu) {
    auto next = to.begin();
    for (const auto [size, value] : bytes_.read(gpu.memory.physical({from, to.size()}))) {
      next = std::fill_n(next, size, value);
    }
    gpu.streams.wait_for(stream.id);
  });
}

void SimulatedDriver::require_unused(Range addresses, const char* misuse) const {
  for (const Gpu& user : devices_) require(!user.streams.any_work_uses(addresses), misuse);
}

std::vector<Range> SimulatedDriver::physical(Range addresses) const {
  const DeviceId owner = SimulatedMemory::device_of(addresses.start);
  const bool on_a_gpu = owner >= 0 && owner < gpus_.count;
  return (on_a_gpu ? devices_[owner].memory : pinned_).physical(addresses);
}

std::vector<Range> SimulatedDriver::touch(Stream stream, Range addresses) {
  std::vector<Range> place = physical(addresses);
  devices_[stream.device].streams.launch(stream.id, {addresses, place});
  return place;
}

void SimulatedDriver::require_on(Location where) const {
  require(SimulatedMemory::device_of(where.address) == where.device && where.device < gpus_.count,
          "used an address that is not mapped on this device");
}

EventHandle SimulatedDriver::create_event(DeviceId device) {
  return call(Call::create_event, device, [](Gpu& gpu) { return gpu.streams.create_event(); });
}

void SimulatedDriver::destroy_event(DeviceId device, EventHandle event) {
  call(Call::destroy_event, device, [&](Gpu& gpu) { gpu.streams.destroy_event(event); });
}

void SimulatedDriver::record(EventHandle event, Stream stream) {
  call(Call::record, stream.device, [&](Gpu& gpu) { gpu.streams.record(event, stream.id); });
}

bool SimulatedDriver::record_device(EventHandle event, DeviceId device) {
  if (!gpus_.can_record_device) return false;
  call(Call::record, device, [&](Gpu& gpu) { gpu.streams.record_all(event); });
  return true;
}

void SimulatedDriver::order_after(Stream stream, Stream other) {
  call(Call::order_after, stream.device, [&](Gpu& gpu) {
    gpu.streams.order_after(stream.id, devices_.at(other.device).streams, other.id);
  });
}

void SimulatedDriver::serialize(Stream stream) {
  call(Call::serialize, stream.device, [&](Gpu& gpu) { gpu.streams.serialize(stream.id); });
}

bool SimulatedDriver::is_finished(DeviceId device, EventHandle event) {
  return call(Call::query, device, [&](Gpu& gpu) { return gpu.streams.is_finished(event); });
}

void SimulatedDriver::wait_for_event(DeviceId device, EventHandle event) {
  call(Call::wait, device, [&](Gpu& gpu) { gpu.streams.finish_up_to(event); });
}

bool SimulatedDriver::wait_for_event_until(DeviceId device, EventHandle event, Time deadline) {
  return call(Call::wait, device, [&](Gpu& gpu) {
    if (now_ < deadline && !gpu.streams.is_stalled(event)) gpu.streams.finish_up_to(event);
    if (gpu.streams.is_finished(event)) return true;
    now_ = std::max(now_, deadline);
    return false;
  });
}

void SimulatedDriver::wait_for_stream(Stream stream) {
  call(Call::wait, stream.device, [&](Gpu& gpu) { gpu.streams.wait_for(stream.id); });
}

void SimulatedDriver::wait_for_device(DeviceId device) {
  call(Call::wait, device, [](Gpu& gpu) {
    gpu.streams.require_no_capture();
    gpu.streams.finish_all();
  });
}

bool SimulatedDriver::is_idle(Stream stream) {
  return call(Call::query_stream, stream.device,
              [&](Gpu& gpu) { return gpu.streams.is_idle(stream.id); });
}

bool SimulatedDriver::is_capturing(Stream stream) {
  return on(stream.device, [&](Gpu& gpu) { return gpu.streams.is_capturing(stream.id); });
}

std::vector<GraphNode> SimulatedDriver::capture_dependencies(Stream stream) {
  return on(stream.device, [&](Gpu& gpu) { return gpu.streams.capture_dependencies(stream.id); });
}

std::vector<GraphNode> SimulatedDriver::capture_ancestors(Stream stream) {
  return on(stream.device, [&](Gpu& gpu) { return gpu.streams.capture_ancestors(stream.id); });
}

std::optional<std::uint64_t> SimulatedDriver::graph_count() {
  const std::lock_guard lock(mutex_);
  return graph_count_;
}

Driver::Time SimulatedDriver::now() {
  const std::lock_guard lock(mutex_);
  return now_;
}

Stream SimulatedDriver::create_stream(DeviceId device) {
  open(device);
  return {device, on(device, [](Gpu& gpu) { return gpu.streams.create_stream(); })};
}

}  // namespace keel
