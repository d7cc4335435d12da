#include "runtime/simulated/simulated_driver.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <utility>

namespace keel {

SimulatedDriver::SimulatedDriver(SimulatedCards cards)
    : cards_(cards), pinned_(cards.count, cards.pinnable_memory, 0) {
  const DeviceProperties& card = cards.properties;
  for (DeviceId device = 0; device < cards.count; ++device) {
    devices_.push_back({SimulatedMemory(device, card.total_memory, card.page_granularity),
                        SimulatedStreams(device)});
  }
}

template <typename Action>
auto SimulatedDriver::call(Call kind, DeviceId device, Action action) {
  return on(device, [&](Card& card) {
    card.has_context = card.has_context || kind != Call::describe;
    const std::size_t earlier = counts_[kind]++;
    const auto injected = injections_.find(kind);
    if (injected == injections_.end() || injected->second.at_count != earlier) return action(card);
    if (injected->second.failure == Failure::error) throw DriverError("injected driver failure");
    return decltype(action(card))();
  });
}

DeviceProperties SimulatedDriver::properties(DeviceId device) {
  return call(Call::describe, device, [&](Card&) {
    DeviceProperties card = cards_.properties;
    card.has_host_pages = cards_.has_host_pages && card.page_granularity > 0;
    return card;
  });
}

std::string SimulatedDriver::name(DeviceId device) {
  return call(Call::describe, device, [](Card&) { return std::string("Simulated card"); });
}

void SimulatedDriver::open(DeviceId device) {
  on(device, [](Card& card) { card.has_context = true; });
}

bool SimulatedDriver::in_primary_context(DeviceId device) {
  return on(device, [](Card& card) { return !card.streams.in_green_context(); });
}

std::string SimulatedDriver::why_no_pages(DeviceId device, std::size_t /*addresses*/) {
  open(device);
  return cards_.refuses_pages;
}

MemoryInfo SimulatedDriver::memory_info(DeviceId device) {
  open(device);
  return call(Call::describe, device, [](Card& card) { return card.memory.info(); });
}

std::optional<Address> SimulatedDriver::allocate_segment(DeviceId device, std::size_t size) {
  return call(Call::allocate_segment, device,
              [&](Card& card) { return card.memory.allocate_segment(size); });
}

void SimulatedDriver::free_segment(DeviceId device, Address start) {
  call(Call::free_segment, device, [&](Card& card) {
    if (card.streams.finish_all()) ++blocking_frees_;
    card.memory.free_segment(start);
  });
}

std::optional<Address> SimulatedDriver::allocate_pinned(DeviceId device, std::size_t size) {
  return call(Call::allocate_pinned, device, [&](Card&) { return pinned_.allocate_segment(size); });
}

void SimulatedDriver::free_pinned(DeviceId device, Address start) {
  call(Call::free_pinned, device, [&](Card& card) {
    card.streams.require_no_capture();
    if (card.streams.finish_all()) ++blocking_frees_;
    pinned_.free_segment(start);
  });
}

Address SimulatedDriver::reserve_addresses(DeviceId device, std::size_t size) {
  return call(Call::reserve, device, [&](Card& card) {
    require(*cards_.refuses_pages == '\0', "this device refuses virtual memory");
    return card.memory.reserve(size);
  });
}

void SimulatedDriver::free_addresses(DeviceId device, Address start, std::size_t size) {
  on(device, [&](Card& card) { card.memory.unreserve({start, size}); });
}

std::optional<PageHandle> SimulatedDriver::create_page(DeviceId device, std::size_t size) {
  return call(Call::create_page, device,
              [&](Card& card) { return card.memory.create(size, /*on_host=*/false); });
}

std::optional<PageHandle> SimulatedDriver::create_host_page(DeviceId device, std::size_t size) {
  return call(Call::create_host_page, device, [&](Card& card) {
    require(cards_.has_host_pages, "this card has no host pages");
    return card.memory.create(size, /*on_host=*/true);
  });
}

void SimulatedDriver::release_page(DeviceId device, PageHandle page) {
  call(Call::release_page, device, [&](Card& card) { card.memory.release(page); });
}

/// A real descriptor, so that it can pass through a real socket. Its count is the handle.
Descriptor SimulatedDriver::export_page(DeviceId device, PageHandle page) {
  return call(Call::share_page, device, [&](Card& card) {
    card.memory.require_handle(page);
    require(!card.memory.is_on_host(page), "exported a host page");
    Descriptor name(eventfd(0, EFD_CLOEXEC));
    require(eventfd_write(name.number(), static_cast<eventfd_t>(page)) == 0, "out of descriptors");
    return name;
  });
}

PageHandle SimulatedDriver::import_page(DeviceId device, const Descriptor& page) {
  return call(Call::share_page, device, [&](Card& card) {
    eventfd_t handle = 0;
    require(eventfd_read(page.number(), &handle) == 0, "imported what is not a page");
    eventfd_write(page.number(), handle);  // A descriptor can be imported any number of times.
    card.memory.retain(PageHandle{handle});
    return PageHandle{handle};
  });
}

bool SimulatedDriver::map(DeviceId device, Address start, std::size_t page_size,
                          std::span<const PageHandle> pages) {
  return call(Call::map, device, [&](Card& card) {
    for (std::size_t i = 0; i < pages.size(); ++i)
      card.memory.map({start + i * page_size, page_size}, pages[i]);
    return true;
  });
}

void SimulatedDriver::grant_access(DeviceId device, Address start, std::size_t size,
                                   DeviceId peer) {
  call(Call::grant_access, device, [&](Card& card) { card.memory.grant({start, size}, peer); });
}

void SimulatedDriver::unmap(DeviceId device, Address start, std::size_t size) {
  call(Call::unmap, device, [&](Card& card) {
    require_unused({start, size}, "unmapped under queued work");
    card.memory.unmap({start, size});
  });
}

void SimulatedDriver::open_segments(DeviceId device, DeviceId peer) {
  on(device, [&](Card& card) { card.memory.open_segments(peer); });
}

bool SimulatedDriver::is_segment(Location where) {
  return on(where.device, [&](Card& card) { return card.memory.is_segment(where.address); });
}

void SimulatedDriver::copy(Address to, Address from, std::size_t size, Stream stream) {
  call(Call::copy, stream.device, [&](Card&) {
    bytes_.write(touch(stream, {to, size}), bytes_.read(touch(stream, {from, size})));
    const auto in_segment = [this](Address address) {
      const DeviceId owner = SimulatedMemory::device_of(address);
      return owner == cards_.count || devices_[owner].memory.is_segment(address);
    };
    if (in_segment(to) && in_segment(from)) return;
    for (const Address address : {to, from}) {
      const DeviceId owner = SimulatedMemory::device_of(address);
      require(owner == stream.device || owner == cards_.count ||
                  devices_[owner].memory.is_granted({address, size}, stream.device),
              "copied directly to or from a peer without access to it");
    }
  });
}

void SimulatedDriver::copy_between(Location to, Location from, std::size_t size, Stream stream) {
  call(Call::copy_between, stream.device, [&](Card& card) {
    require(!card.streams.is_capturing(stream.id), "a capture forbids the peer copy");
    for (const Location where : {to, from}) require_on(where);
    bytes_.write(touch(stream, {to.address, size}),
                 bytes_.read(touch(stream, {from.address, size})));
  });
}

void SimulatedDriver::fill(Range addresses, std::byte value, Stream stream) {
  call(Call::fill, stream.device, [&](Card&) {
    require_on({stream.device, addresses.start});
    bytes_.write(touch(stream, addresses), {{{addresses.size, value}}});
  });
}

void SimulatedDriver::read(std::span<std::byte> to, Address from, Stream stream) {
  call(Call::copy, stream.device, [&](Card& card) {
    auto next = to.begin();
    for (const auto [size, value] : bytes_.read(card.memory.physical({from, to.size()}))) {
      next = std::fill_n(next, size, value);
    }
    card.streams.wait_for(stream.id);
  });
}

void SimulatedDriver::require_unused(Range addresses, const char* misuse) const {
  for (const Card& user : devices_) require(!user.streams.any_work_uses(addresses), misuse);
}

std::vector<Range> SimulatedDriver::physical(Range addresses) const {
  const DeviceId owner = SimulatedMemory::device_of(addresses.start);
  const bool on_a_card = owner >= 0 && owner < cards_.count;
  return (on_a_card ? devices_[owner].memory : pinned_).physical(addresses);
}

std::vector<Range> SimulatedDriver::touch(Stream stream, Range addresses) {
  std::vector<Range> place = physical(addresses);
  devices_[stream.device].streams.launch(stream.id, {addresses, place});
  return place;
}

void SimulatedDriver::require_on(Location where) const {
  require(SimulatedMemory::device_of(where.address) == where.device && where.device < cards_.count,
          "used an address that is not mapped on this device");
}

EventHandle SimulatedDriver::create_event(DeviceId device) {
  return call(Call::create_event, device, [](Card& card) { return card.streams.create_event(); });
}

void SimulatedDriver::destroy_event(DeviceId device, EventHandle event) {
  call(Call::destroy_event, device, [&](Card& card) { card.streams.destroy_event(event); });
}

void SimulatedDriver::record(EventHandle event, Stream stream) {
  call(Call::record, stream.device, [&](Card& card) { card.streams.record(event, stream.id); });
}

bool SimulatedDriver::record_device(EventHandle event, DeviceId device) {
  if (!cards_.can_record_device) return false;
  call(Call::record, device, [&](Card& card) { card.streams.record_all(event); });
  return true;
}

void SimulatedDriver::order_after(Stream stream, Stream other) {
  call(Call::order_after, stream.device, [&](Card& card) {
    card.streams.order_after(stream.id, devices_.at(other.device).streams, other.id);
  });
}

void SimulatedDriver::serialize(Stream stream) {
  call(Call::serialize, stream.device, [&](Card& card) { card.streams.serialize(stream.id); });
}

bool SimulatedDriver::is_finished(DeviceId device, EventHandle event) {
  return call(Call::query, device, [&](Card& card) { return card.streams.is_finished(event); });
}

void SimulatedDriver::wait_for_event(DeviceId device, EventHandle event) {
  call(Call::wait, device, [&](Card& card) { card.streams.finish_up_to(event); });
}

bool SimulatedDriver::wait_for_event_until(DeviceId device, EventHandle event, Time deadline) {
  return call(Call::wait, device, [&](Card& card) {
    if (now_ < deadline && !card.streams.is_stalled(event)) card.streams.finish_up_to(event);
    if (card.streams.is_finished(event)) return true;
    now_ = std::max(now_, deadline);
    return false;
  });
}

void SimulatedDriver::wait_for_stream(Stream stream) {
  call(Call::wait, stream.device, [&](Card& card) { card.streams.wait_for(stream.id); });
}

void SimulatedDriver::wait_for_device(DeviceId device) {
  call(Call::wait, device, [](Card& card) {
    card.streams.require_no_capture();
    card.streams.finish_all();
  });
}

bool SimulatedDriver::is_idle(Stream stream) {
  return call(Call::query_stream, stream.device,
              [&](Card& card) { return card.streams.is_idle(stream.id); });
}

bool SimulatedDriver::is_capturing(Stream stream) {
  return on(stream.device, [&](Card& card) { return card.streams.is_capturing(stream.id); });
}

std::vector<GraphNode> SimulatedDriver::capture_dependencies(Stream stream) {
  return on(stream.device,
            [&](Card& card) { return card.streams.capture_dependencies(stream.id); });
}

std::vector<GraphNode> SimulatedDriver::capture_ancestors(Stream stream) {
  return on(stream.device, [&](Card& card) { return card.streams.capture_ancestors(stream.id); });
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
  return {device, on(device, [](Card& card) { return card.streams.create_stream(); })};
}

}  // namespace keel
