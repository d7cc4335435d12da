#pragma once

#include "allocator/common/rounding.h"
#include "allocator/guard/guard_pool.h"
#include "allocator/segment/bucket_pool.h"

namespace keel {

/// All that sets one strategy apart from another.
struct Policy {
  /// The `round` and `naive` strategies: each block is an allocation of the driver's, which is kept
  /// for the next request that rounds to the same size.
  static Policy buckets(Rounding rounding, std::size_t reserve) {
    return {BucketPool::factory(), rounding, reserve};
  }
  /// Only private pools keep what is freed, as graphs need them to.
  static Policy unpooled() { return {.make_pool = BucketPool::factory(), .caches = false}; }
  /// The same, with each block on pages of its own.
  static Policy guard(const GuardedMemory::OnOverwrite& on_overwrite) {
    return {.make_pool = GuardPool::factory(on_overwrite), .caches = false};
  }

  Pool::Factory make_pool;
  Rounding rounding{};
  /// The cache is given back before the GPU's free memory falls under this.
  std::size_t reserve = 0;
  bool caches = true;
  /// The most of the host's memory that may back blocks that the GPU has no room for.
  std::size_t spill = 0;
};

}  // namespace keel
