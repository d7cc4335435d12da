#include "allocator/host/pinned_captures.h"

#include <algorithm>
#include <utility>

namespace keel {

void PinnedCaptures::begin(PoolId pool, Filter filter, Stream current) {
  forget_failed();
  const std::lock_guard lock(mutex_);
  ++pools_[pool].users;
  captures_.push_back({pool, std::move(filter), current, std::this_thread::get_id()});
}

void PinnedCaptures::end(PoolId pool) {
  const std::lock_guard lock(mutex_);
  const auto to_pool = [&](const Capture& capture) { return capture.pool == pool; };
  auto capture = std::ranges::find_if(captures_, [&](const Capture& one) {
    return to_pool(one) && one.thread == std::this_thread::get_id();
  });
  if (capture == captures_.end()) {
    // Later versions of PyTorch end a failed capture as its graph is destroyed, and then release
    // it.
    if (const auto found = pools_.find(pool);
        found != pools_.end() && found->second.failed_users > 0) {
      --found->second.failed_users;
      return;
    }
    capture = std::ranges::find_if(captures_, to_pool);
  }
  if (capture != captures_.end()) captures_.erase(capture);
}

void PinnedCaptures::release(PoolId pool) {
  const std::lock_guard lock(mutex_);
  const auto found = pools_.find(pool);
  if (found == pools_.end()) return;
  --found->second.users;
  retire_if_unused(pool);
}

/// A capture that succeeds also stops before its `end`, so only its own thread can tell.
void PinnedCaptures::forget_failed() {
  const std::lock_guard lock(mutex_);
  for (auto capture = captures_.begin(); capture != captures_.end();) {
    if (capture->thread != std::this_thread::get_id() || !has_stopped(*capture)) {
      ++capture;
      continue;
    }
    const PoolId pool = capture->pool;
    capture = captures_.erase(capture);
    ++pools_.at(pool).failed_users;
    retire_if_unused(pool);
  }
}

/// The filter of a capture that failed may refer to a graph that has been destroyed.
void PinnedCaptures::keep(Token block, Stream capturing) {
  const std::lock_guard lock(mutex_);
  const auto capture = std::find_if(captures_.rbegin(), captures_.rend(), [&](const Capture& one) {
    return !has_stopped(one) && one.filter(capturing);
  });
  Blocks& blocks =
      capture == captures_.rend() ? of_unknown_graphs_ : pools_.at(capture->pool).blocks;
  blocks.tokens.insert(std::move(block));
  blocks.devices.insert(capturing.device);
}

void PinnedCaptures::drop_released(const std::function<bool(DeviceId)>& has_finished) {
  std::unique_lock lock(mutex_);
  const std::vector<std::shared_ptr<const Blocks>> released = released_;
  lock.unlock();
  std::map<DeviceId, bool> finished;
  const auto ask_once = [&](DeviceId device) {
    if (!finished.contains(device)) finished[device] = has_finished(device);
    return finished[device];
  };
  for (const std::shared_ptr<const Blocks>& blocks : released) {
    if (!std::ranges::all_of(blocks->devices, ask_once)) continue;
    const std::lock_guard erasing(mutex_);
    std::erase(released_, blocks);
  }
}

void PinnedCaptures::clear() {
  const std::lock_guard lock(mutex_);
  captures_.clear();
  pools_.clear();
  released_.clear();
  of_unknown_graphs_ = {};
}

/// False where that cannot be told: an external stream may have been destroyed since, and no
/// capture starts on the default stream.
bool PinnedCaptures::has_stopped(const Capture& capture) {
  return capture.origin.permanent && capture.origin.id != StreamId{} &&
         !driver_.is_capturing(capture.origin);
}

void PinnedCaptures::retire_if_unused(PoolId pool) {
  GraphPool& entry = pools_.at(pool);
  if (entry.users > entry.failed_users) return;
  if (!entry.blocks.tokens.empty()) {
    released_.push_back(std::make_shared<const Blocks>(std::exchange(entry.blocks, {})));
  }
  if (entry.users > 0) return;
  pools_.erase(pool);
  std::erase_if(captures_, [&](const Capture& capture) { return capture.pool == pool; });
}

}  // namespace keel
