#include "runtime/simulated/simulated_driver.h"

#include <utility>

namespace keel {

SimulatedDriver::SimulatedDriver(SimulatedCards cards) : cards_(cards) {
  const DeviceProperties& card = cards.properties;
  for (DeviceId device = 0; device < cards.count; ++device) {
    devices_.push_back({SimulatedMemory(device, card.total_memory, card.page_granularity),
                        SimulatedStreams(device)});
  }
}

template <typename Action>
auto SimulatedDriver::on(DeviceId device, Action action) {
  const std::lock_guard lock(mutex_);
  try {
    require(device >= 0 && device < cards_.count, "there is no such device");
    return action(devices_[device]);
  } catch (const Misuse& misuse) {
    misuses_.emplace_back(misuse.what());
    throw;
  }
}

template <typename Action>
auto SimulatedDriver::call(Call kind, DeviceId device, Action action) {
  return on(device, [&](Card& card) {
    const std::size_t earlier = counts_[kind]++;
    const auto injected = injections_.find(kind);
    if (injected == injections_.end() || injected->second.at_count != earlier) return action(card);
    if (injected->second.failure == Failure::error) throw DriverError("injected driver failure");
    return decltype(action(card))();
  });
}

DeviceProperties SimulatedDriver::properties(DeviceId device) {
  return call(Call::describe, device, [&](Card&) { return cards_.properties; });
}

MemoryInfo SimulatedDriver::memory_info(DeviceId device) {
  return call(Call::describe, device, [](Card& card) { return card.memory.info(); });
}

Address SimulatedDriver::reserve_addresses(DeviceId device, std::size_t size) {
  return call(Call::reserve, device, [&](Card& card) { return card.memory.reserve(size); });
}

void SimulatedDriver::free_addresses(DeviceId device, Address start, std::size_t size) {
  on(device, [&](Card& card) { card.memory.unreserve({start, size}); });
}

std::optional<PageHandle> SimulatedDriver::create_page(DeviceId device, std::size_t size) {
  return call(Call::create_page, device, [&](Card& card) { return card.memory.create(size); });
}

void SimulatedDriver::release_page(DeviceId device, PageHandle page) {
  call(Call::release_page, device, [&](Card& card) { card.memory.release(page); });
}

bool SimulatedDriver::map(DeviceId device, Address start, std::size_t size, PageHandle page) {
  return call(Call::map, device, [&](Card& card) {
    card.memory.map({start, size}, page);
    return true;
  });
}

void SimulatedDriver::grant_access(DeviceId device, Address start, std::size_t size,
                                   DeviceId peer) {
  call(Call::grant_access, device, [&](Card& card) { card.memory.grant({start, size}, peer); });
}

void SimulatedDriver::unmap(DeviceId device, Address start, std::size_t size) {
  call(Call::unmap, device, [&](Card& card) {
    require(!card.streams.any_work_uses({start, size}), "unmapped under queued work");
    card.memory.unmap({start, size});
  });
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

bool SimulatedDriver::is_finished(DeviceId device, EventHandle event) {
  return call(Call::query, device, [&](Card& card) { return card.streams.is_finished(event); });
}

void SimulatedDriver::wait_for_event(DeviceId device, EventHandle event) {
  call(Call::wait, device, [&](Card& card) { card.streams.finish_up_to(event); });
}

void SimulatedDriver::wait_for_device(DeviceId device) {
  call(Call::wait, device, [](Card& card) { card.streams.finish_all(); });
}

bool SimulatedDriver::is_idle(Stream stream) {
  return call(Call::query, stream.device,
              [&](Card& card) { return card.streams.is_idle(stream.id); });
}

bool SimulatedDriver::is_capturing(Stream stream) {
  return call(Call::describe, stream.device,
              [&](Card& card) { return card.streams.is_capturing(stream.id); });
}

void SimulatedDriver::when_graph_is_gone(Stream stream, std::function<void()> action) {
  on(stream.device,
     [&](Card& card) { card.streams.captured_graph(stream.id).push_back(std::move(action)); });
}

Driver::Time SimulatedDriver::now() {
  const std::lock_guard lock(mutex_);
  return now_;
}

Stream SimulatedDriver::create_stream(DeviceId device) {
  return {device, on(device, [](Card& card) { return card.streams.create_stream(); })};
}

void SimulatedDriver::destroy_stream(Stream stream) {
  on(stream.device, [&](Card& card) { card.streams.destroy_stream(stream.id); });
}

void SimulatedDriver::launch(Stream stream, Address start, std::size_t size) {
  on(stream.device, [&](Card& card) {
    card.streams.launch(stream.id, {{start, size}, card.memory.physical({start, size})});
  });
}

void SimulatedDriver::finish(Stream stream) {
  on(stream.device, [&](Card& card) { card.streams.finish(stream.id); });
}

void SimulatedDriver::begin_capture(Stream stream) {
  on(stream.device, [&](Card& card) { card.streams.begin_capture(stream.id); });
}

SimulatedDriver::Graph SimulatedDriver::end_capture(Stream stream) {
  return on(stream.device, [&](Card& card) { return card.streams.end_capture(stream.id); });
}

void SimulatedDriver::pass_time(std::chrono::nanoseconds duration) {
  const std::lock_guard lock(mutex_);
  now_ += duration;
}

void SimulatedDriver::claim(Stream stream, Address start, std::size_t size) {
  on(stream.device, [&](Card& card) {
    require(!card.streams.other_stream_touches(stream.id, card.memory.physical({start, size})),
            "reused memory under another stream's queued work");
    card.memory.claim({start, size});
  });
}

void SimulatedDriver::unclaim(DeviceId device, Address start) {
  on(device, [&](Card& card) { card.memory.unclaim(start); });
}

void SimulatedDriver::inject(Call call, Failure failure, std::size_t successes) {
  const std::lock_guard lock(mutex_);
  injections_[call] = {failure, counts_[call] + successes};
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

std::size_t SimulatedDriver::mapping_count(DeviceId device) {
  return on(device, [](Card& card) { return card.memory.mapping_count(); });
}

bool SimulatedDriver::share_memory(DeviceId device, Extent one, Extent other) {
  return on(device, [&](Card& card) {
    return overlap(card.memory.physical(one), card.memory.physical(other));
  });
}

bool SimulatedDriver::peer_can_access(DeviceId device, Extent addresses, DeviceId peer) {
  return on(device, [&](Card& card) { return card.memory.is_granted(addresses, peer); });
}

std::vector<std::string> SimulatedDriver::misuses() const {
  const std::lock_guard lock(mutex_);
  return misuses_;
}

}  // namespace keel
