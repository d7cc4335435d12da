#include "allocator/slow_path/cache_releaser.h"

#include <algorithm>
#include <utility>

namespace keel {

void CacheReleaser::empty_cache(std::optional<PoolId> only) {
  state_.blocks.flush();
  state_.private_pools.end_failed_captures();
  if (state_.captures.may_be_capturing()) return;
  const CaptureTracker::Guard no_capture(state_.captures);
  auto pools = pools_to_empty(only);
  const auto has_cached = [](const std::shared_ptr<Pool>& pool) { return pool->has_cached(); };
  if ((!pools.empty() && state_.statistics.any_block_waits()) ||
      std::ranges::any_of(pools, has_cached)) {
    blocking_.wait_for_device();
  } else {
    ++state_.statistics.totals.device_waits;  // PyTorch counts every call.
  }
  pools.clear();  // The registry does not forget a pool that is referred to.
  release_cached(only);
}

void CacheReleaser::release_cached(std::optional<PoolId> only) {
  state_.blocks.flush();
  PoolRegistry& registry = state_.private_pools;
  for (const std::shared_ptr<Pool>& pool : pools_to_empty(only)) {
    if (pool->is_private()) {
      // It may have gained a user while an earlier pool's segments were freed.
      if (!registry.is_out_of_use(pool->id())) continue;
      end_registration(registry.at(pool->id()));
    }
    blocking_.run(pool->release_cached());
  }
  registry.erase_empty();
}

void CacheReleaser::release_cached_at(Address address) {
  blocking_.wait_unless_capturing([&] {
    state_.blocks.flush();
    blocking_.run(state_.default_pool->release_cached_at(address));
  });
}

/// A tracker may count on the memory too: NCCL attaches one when it registers a pool.
void CacheReleaser::release_if_unreferenced(Pool& pool) {
  const auto found = state_.private_pools.entries().find(pool.id());
  if (found == state_.private_pools.entries().end() || found->second.keeps_free_memory) return;
  if (!state_.history.has_trackers()) blocking_.run(pool.release_cached());
}

bool CacheReleaser::has_abandoned_memory() const {
  return std::ranges::any_of(state_.private_pools.entries(), [](const auto& item) {
    return item.second.users == 0 && item.second.pool->has_cached();
  });
}

std::vector<std::shared_ptr<Pool>> CacheReleaser::pools_to_empty(std::optional<PoolId> only) const {
  std::vector<std::shared_ptr<Pool>> pools;
  if (!only) pools = {state_.default_pool, state_.uncached_pool};
  for (const auto& [id, entry] : state_.private_pools.entries()) {
    if ((!only || only == id) && entry.users == 0) pools.push_back(entry.pool);
  }
  return pools;
}

/// NCCL deregisters a deleted pool's memory as it hears of each segment's free, and takes no notice
/// of pages that are unmapped.
void CacheReleaser::end_registration(PoolRegistry::Entry& entry) {
  if (!std::exchange(entry.registered, false)) return;
  for (const Segment& run : entry.pool->segments()) {
    if (!run.is_pages) continue;
    state_.history.tell_trackers({History::Action::segment_freed,
                                  run.addresses.start,
                                  run.addresses.size,
                                  run.stream,
                                  entry.pool->id(),
                                  {}});
  }
}

}  // namespace keel
