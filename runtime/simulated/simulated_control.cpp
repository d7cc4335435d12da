// What a test or a replay does with a SimulatedDriver, besides calling it as a Driver.
#include "runtime/simulated/simulated_driver.h"

namespace keel {

void SimulatedDriver::destroy_stream(Stream stream) {
  on(stream.device, [&](Gpu& gpu) { gpu.streams.destroy_stream(stream.id); });
}

void SimulatedDriver::launch(Stream stream, Address start, std::size_t size) {
  on(stream.device, [&](Gpu&) {
    if (size > 0) require_on({stream.device, start});
    touch(stream, {start, size});
  });
}

void SimulatedDriver::write(Range addresses, std::byte value) {
  on(0, [&](Gpu&) { bytes_.write(physical(addresses), {{{addresses.size, value}}}); });
}

void SimulatedDriver::finish(Stream stream) {
  on(stream.device, [&](Gpu& gpu) { gpu.streams.finish(stream.id); });
  pass_time(std::chrono::microseconds(100));
}

void SimulatedDriver::stall(Stream stream) {
  on(stream.device, [&](Gpu& gpu) { gpu.streams.stall(stream.id); });
}

void SimulatedDriver::use_green_context(DeviceId device, bool green) {
  on(device, [&](Gpu& gpu) { gpu.streams.use_green_context(green); });
}

void SimulatedDriver::begin_capture(Stream stream, bool blocking) {
  on(stream.device, [&](Gpu& gpu) {
    gpu.streams.begin_capture(stream.id, blocking);
    ++graph_count_;
  });
}

void SimulatedDriver::end_capture(Stream stream) {
  on(stream.device, [&](Gpu& gpu) { gpu.streams.end_capture(stream.id); });
}

void SimulatedDriver::instantiate_graph() {
  const std::lock_guard lock(mutex_);
  graph_count_ += ForeignGraphs::kPerInstantiation;
}

void SimulatedDriver::pass_time(std::chrono::nanoseconds duration) {
  const std::lock_guard lock(mutex_);
  now_ += duration;
}

void SimulatedDriver::claim(Stream stream, Address start, std::size_t size) {
  on(stream.device, [&](Gpu& gpu) {
    const SimulatedStreams::Work next{{start, size}, gpu.memory.physical({start, size})};
    require(!gpu.streams.other_stream_touches(stream.id, next.physical),
            "reused memory under another stream's queued work");
    require(!gpu.streams.may_overlap_alias(stream.id, next),
            "reused memory at another address, where two kernels may overlap");
    gpu.memory.claim({start, size});
  });
}

void SimulatedDriver::unclaim(DeviceId device, Address start) {
  on(device, [&](Gpu& gpu) { gpu.memory.unclaim(start); });
}

void SimulatedDriver::launch_on_pinned(Stream stream, Range addresses) {
  on(stream.device, [&](Gpu& gpu) {
    gpu.streams.launch(stream.id, {addresses, pinned_.physical(addresses)});
  });
}

void SimulatedDriver::claim_pinned(Range addresses) {
  on(0, [&](Gpu&) {
    require_unused(addresses, "reused pinned memory under queued work");
    pinned_.claim(addresses);
  });
}

void SimulatedDriver::unclaim_pinned(Address start) {
  on(0, [&](Gpu&) { pinned_.unclaim(start); });
}

void SimulatedDriver::inject(Call call, Failure failure, std::size_t successes) {
  const std::lock_guard lock(mutex_);
  injections_[call] = {failure, counts_[call] + successes};
}

void SimulatedDriver::cancel_injections() {
  const std::lock_guard lock(mutex_);
  injections_.clear();
}

std::size_t SimulatedDriver::count(Call call) const {
  const std::lock_guard lock(mutex_);
  const auto found = counts_.find(call);
  return found == counts_.end() ? 0 : found->second;
}

std::size_t SimulatedDriver::count_all() const {
  const std::lock_guard lock(mutex_);
  std::size_t total = 0;
  for (const auto& [call, count] : counts_) total += count;
  return total;
}

std::size_t SimulatedDriver::blocking_frees() const {
  const std::lock_guard lock(mutex_);
  return blocking_frees_;
}

bool SimulatedDriver::has_context(DeviceId device) {
  return on(device, [](Gpu& gpu) { return gpu.has_context; });
}

std::vector<SimulatedBytes::Run> SimulatedDriver::contents(Range addresses) {
  return on(0, [&](Gpu&) { return bytes_.read(physical(addresses)); });
}

std::size_t SimulatedDriver::host_page_bytes(DeviceId device) {
  return on(device, [](Gpu& gpu) { return gpu.memory.used_on_host(); });
}

std::size_t SimulatedDriver::take_peak(DeviceId device) {
  return on(device, [](Gpu& gpu) { return gpu.memory.take_peak(); });
}

std::size_t SimulatedDriver::pinned_bytes() const {
  const std::lock_guard lock(mutex_);
  return pinned_.info().total - pinned_.info().free;
}

std::size_t SimulatedDriver::mapping_count(DeviceId device) {
  return on(device, [](Gpu& gpu) { return gpu.memory.mapping_count(); });
}

bool SimulatedDriver::is_mapped(Address address) {
  return on(SimulatedMemory::device_of(address),
            [&](Gpu& gpu) { return gpu.memory.is_mapped(address); });
}

bool SimulatedDriver::share_memory(DeviceId device, Range one, Range other) {
  return on(device, [&](Gpu& gpu) {
    return overlap(gpu.memory.physical(one), gpu.memory.physical(other));
  });
}

bool SimulatedDriver::peer_can_access(DeviceId device, Range addresses, DeviceId peer) {
  return on(device, [&](Gpu& gpu) { return gpu.memory.is_granted(addresses, peer); });
}

std::vector<std::string> SimulatedDriver::misuses() const {
  const std::lock_guard lock(mutex_);
  return misuses_;
}

}  // namespace keel
