#include "allocator/device/device_monitor.h"

#include <algorithm>
#include <utility>

namespace keel {

bool DeviceMonitor::is_in_use() const {
  const std::lock_guard lock(state_.mutex);
  return state_.fences.stream_count() > 0;
}

Statistics DeviceMonitor::statistics() {
  const std::lock_guard lock(state_.mutex);
  state_.blocks.flush();
  Statistics now = state_.statistics;
  if (now.spilled_bytes.current() > 0)
    now.idle_spilled_bytes = state_.default_pool->idle_bytes().on_host;
  return now;
}

void DeviceMonitor::process_events() {
  const std::lock_guard lock(state_.mutex);
  if (!state_.statistics.any_block_waits()) return;
  state_.recorded_frees.advance();
  blocking_.poll_events();
}

void DeviceMonitor::reset_peaks() {
  const std::lock_guard lock(state_.mutex);
  state_.blocks.flush();
  state_.statistics.reset_peaks();
}

void DeviceMonitor::reset_totals() {
  const std::lock_guard lock(state_.mutex);
  state_.statistics.reset_totals();
}

std::size_t DeviceMonitor::largest_available() {
  const std::size_t free = state_.driver.memory_info(state_.device).free;
  const std::lock_guard lock(state_.mutex);
  state_.blocks.flush();
  const Statistics& statistics = state_.statistics;
  const std::size_t unused = statistics.backed_bytes() - statistics.active_bytes.current();
  const Pool::IdleBytes idle = state_.default_pool->idle_bytes();
  const std::size_t unavailable = statistics.split_bytes.current() +
                                  state_.private_pool_free_bytes() + idle.on_host + idle.asleep;
  return unused - std::min(unused, unavailable) + std::min(free, state_.limit.budget());
}

Snapshot DeviceMonitor::snapshot(std::optional<PoolId> only, bool with_history) {
  process_events();
  const std::lock_guard lock(state_.mutex);
  History& history = state_.history;
  for (auto& [id, entry] : state_.private_pools.entries()) {
    if (only == id && history.has_trackers()) entry.registered = true;
  }
  Snapshot taken{segments_of(only), {}};
  if (with_history) taken.history.assign(history.entries().begin(), history.entries().end());
  history.note(History::Action::snapshot, 0, state_.statistics.active_bytes.current(), {},
               only.value_or(PoolId()));
  return taken;
}

std::vector<Snapshot::SegmentInfo> DeviceMonitor::segments() {
  process_events();
  const std::lock_guard lock(state_.mutex);
  return segments_of(std::nullopt);
}

void DeviceMonitor::for_each_private_pool(const std::function<void(const Pool&)>& action) {
  const std::lock_guard lock(state_.mutex);
  for (const auto& [id, entry] : state_.private_pools.entries()) action(*entry.pool);
}

void DeviceMonitor::configure_history(const History::Options& options) {
  const std::lock_guard lock(state_.mutex);
  state_.history.configure(options);
}

void DeviceMonitor::attach_tracker(History::Tracker tracker) {
  const std::lock_guard lock(state_.mutex);
  state_.history.attach(std::move(tracker));
}

Stack DeviceMonitor::stack_of(Address block) {
  const std::lock_guard lock(state_.mutex);
  return state_.blocks.find_live(block) != nullptr ? state_.history.stack_of_block(block) : nullptr;
}

bool DeviceMonitor::annotate(Address block) {
  const std::lock_guard lock(state_.mutex);
  const BlockTable::Entry* live = state_.blocks.find_live(block);
  if (live == nullptr) return false;
  state_.history.note(History::Action::annotated, block, live->requested,
                      state_.fences.stream(live->stream).id, state_.blocks.pool_of(block).id());
  return true;
}

std::vector<Snapshot::SegmentInfo> DeviceMonitor::segments_of(std::optional<PoolId> only) const {
  std::vector<const Pool*> pools;
  if (!only) pools = {state_.default_pool.get(), state_.uncached_pool.get()};
  for (const auto& [id, entry] : state_.private_pools.entries()) {
    if (!only || only == id) pools.push_back(entry.pool.get());
  }
  return describe_segments(pools, state_.blocks, state_.history);
}

}  // namespace keel
