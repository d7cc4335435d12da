#pragma once

#include <functional>
#include <memory>

#include "allocator/core/capture_tracker.h"
#include "allocator/core/memory_limit.h"
#include "allocator/core/policy.h"
#include "allocator/core/pool_registry.h"
#include "allocator/pool/recorded_frees.h"

namespace keel {

/// What a device's allocator needs from the layers above it. Any may be empty. All but
/// `describe_caller` are called without the device lock, and may free blocks.
struct AllocatorHooks {
  /// Called before more memory is taken from the driver. It should be cheap.
  std::function<void()> on_miss;
  /// Called when waiting for the GPU did not make room.
  std::function<void()> reclaim;
  /// The memory that FFT plans hold, for an error message.
  std::function<std::size_t()> plan_bytes;
  std::function<History::Caller()> describe_caller;
  /// Called when a request has been given pages of host memory.
  std::function<void()> on_spill;
};

/// One allocation, with the pool that is to serve it.
struct AllocationRequest {
  std::size_t requested = 0;
  std::size_t size = 0;  ///< As rounded.
  StreamIndex stream = 0;
  Tag tag = Tag::none;
  Pool& pool;  ///< The part for that tag.

  AllocationRequest in(Pool& other) const { return {requested, size, stream, tag, other}; }
};

/// The device lock, and all that it protects. The parts of one DeviceAllocator share this.
struct DeviceState {
  DeviceState(Driver& driver, DeviceId device, Policy chosen, AllocatorHooks given);

  /// Enters a block that the request's pool has given in the table. Returns its address, or 0 if
  /// the pool gave none.
  Address admit(Allocation block, const AllocationRequest& request);
  /// The reserved bytes of private pools that no block uses.
  std::size_t private_pool_free_bytes() const;

  Driver& driver;
  const DeviceId device;
  const Policy policy;
  const AllocatorHooks hooks;

  mutable SpinningMutex mutex;
  bool caching = policy.caches;
  bool use_segments = false;
  Statistics statistics;
  History history;
  CaptureTracker captures;
  StreamFences fences;
  const Pool::Context context;
  MemoryLimit limit;
  /// Serves every block that is not routed to a private pool.
  const std::shared_ptr<Pool> default_pool;
  /// Does so in its place while caching is off.
  const std::shared_ptr<Pool> uncached_pool;
  PoolRegistry private_pools;
  BlockTable blocks;
  RecordedFrees recorded_frees;
};

}  // namespace keel
