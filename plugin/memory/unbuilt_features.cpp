#include "plugin/memory/unbuilt_features.h"

#include <algorithm>

namespace keel {

void UnbuiltFeatures::beginAllocateToPool(Index device, PoolId pool, StreamFilter filter) {
  const std::lock_guard lock(routes_mutex_);
  routes_[{device, pool}] = std::move(filter);
  any_routes_ = true;
}

void UnbuiltFeatures::endAllocateToPool(Index device, PoolId pool) {
  const std::lock_guard lock(routes_mutex_);
  routes_.erase({device, pool});
  any_routes_ = !routes_.empty();
}

void UnbuiltFeatures::refuse_if_routed(Index device, cudaStream_t stream) {
  if (!any_routes_) return;
  std::unique_lock lock(routes_mutex_);
  const bool routed = std::ranges::any_of(routes_, [&](const auto& route) {
    return route.first.first == device && route.second(stream);
  });
  lock.unlock();
  if (routed) refuse(kPools);
}

void UnbuiltFeatures::refuse(const char* feature) {
  C10_THROW_ERROR(NotImplementedError,
                  c10::str("Keel's allocator does not support ", feature,
                           " yet. Run this program with KEEL_ALLOCATOR=native."));
}

}  // namespace keel
