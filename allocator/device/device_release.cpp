// How a DeviceAllocator waits for the GPU and gives memory back.
#include <algorithm>
#include <utility>

#include "allocator/device/device_allocator.h"
#include "runtime/device_wide.h"

namespace keel {

void DeviceAllocator::empty_cache(std::optional<PoolId> only) {
  const Lock lock(mutex_);
  ledger_.settle();
  pools_.end_failed_captures();
  if (pools_.may_be_capturing()) return;
  const NoCapture no_capture(*this);
  auto pools = pools_to_empty(only);
  const auto has_cached = [](const std::shared_ptr<Pool>& pool) { return pool->has_cached(); };
  if ((!pools.empty() && statistics_.any_block_waits()) || std::ranges::any_of(pools, has_cached)) {
    wait_for_device();
  } else {
    ++statistics_.totals.device_waits;  // PyTorch counts every call.
  }
  pools.clear();
  release_cached(only);
}

void DeviceAllocator::release_cached_at(Address address) {
  const Lock lock(mutex_);
  wait_unless_capturing([&] {
    ledger_.settle();
    shared_->release_cached_at(address);
  });
}

bool DeviceAllocator::unless_capturing(const std::function<void()>& action) {
  const Lock lock(mutex_);
  if (waiting_captures_ > 0 || pools_.may_be_capturing()) return false;
  const NoCapture no_capture(*this);
  const Unlocked unlocked(mutex_);
  action();
  return true;
}

bool DeviceAllocator::synchronize() {
  const Lock lock(mutex_);
  return wait_unless_capturing();
}

bool DeviceAllocator::wait_unless_capturing(const std::function<void()>& then) {
  if (pools_.may_be_capturing()) return false;
  const NoCapture no_capture(*this);
  wait_for_device();
  then();
  return true;
}

/// Afterwards, everything that was freed before the call is back in its pool and past its fence.
void DeviceAllocator::wait_for_device() {
  ++statistics_.totals.device_waits;
  recorded_.end_capture();
  recorded_.mark_postponed();
  const bool waiting = statistics_.any_block_waits();
  const auto using_devices = using_devices_;
  {
    // Blocks that come back now get new fences, so this has to precede the end of the epoch.
    const Unlocked unlocked(mutex_);
    for (const auto& [device, events] : using_devices) {
      if (waiting) events->wait_for_entries();
      events->flush();
    }
  }
  const Epoch epoch = fences_.end_epoch();
  {
    const Unlocked unlocked(mutex_);
    wait_for_all_streams(driver_, device_);
    events_.flush();
  }
  fences_.device_has_passed(epoch);
  recorded_.collect();
}

std::vector<std::shared_ptr<Pool>> DeviceAllocator::pools_to_empty(std::optional<PoolId> only) {
  std::vector<std::shared_ptr<Pool>> pools;
  if (!only) pools = {shared_, uncached_};
  for (const auto& [id, entry] : pools_.entries()) {
    if ((!only || only == id) && entry.users == 0) pools.push_back(entry.pool);
  }
  return pools;
}

void DeviceAllocator::release_cached(std::optional<PoolId> only) {
  ledger_.settle();
  for (const std::shared_ptr<Pool>& pool : pools_to_empty(only)) {
    // Releasing an earlier pool may have let go of the lock.
    if (pool->is_private() && !pools_.is_out_of_use(pool->id())) continue;
    if (pool->is_private()) end_registration(pools_.at(pool->id()));
    pool->release_cached();
  }
  std::erase_if(pools_.entries(), [this](const auto& item) {
    const auto& [id, entry] = item;
    // Another reference is an allocation that has let go of the lock.
    return entry.users == 0 && entry.pool.use_count() == 1 && !pools_.has_route_to(id) &&
           entry.pool->held() == 0;
  });
}

/// NCCL deregisters a deleted pool's memory as it hears of each segment's free, and takes no notice
/// of pages that are unmapped.
void DeviceAllocator::end_registration(PrivatePools::Entry& entry) {
  if (!std::exchange(entry.registered, false)) return;
  for (const Segment& run : entry.pool->segments()) {
    if (!run.is_pages) continue;
    history_.tell_trackers({History::Action::segment_freed,
                            run.addresses.start,
                            run.addresses.size,
                            run.stream,
                            entry.pool->id(),
                            {}});
  }
}

/// A private pool may trade its unused memory for a block that fits none of it, if nothing counts
/// on that memory. A tracker might: NCCL attaches one when it registers a pool.
void DeviceAllocator::release_own_unused(Pool& pool) {
  const auto found = pools_.entries().find(pool.id());
  if (found == pools_.entries().end() || found->second.keeps_free_memory) return;
  if (!history_.has_trackers()) pool.release_cached();
}

void DeviceAllocator::poll_events() {
  recorded_.mark_postponed();
  const Unlocked unlocked(mutex_);
  events_.poll();
}

}  // namespace keel
