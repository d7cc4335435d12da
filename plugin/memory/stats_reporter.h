#pragma once

#include <array>
#include <vector>

#include "allocator/device/pool_reservations.h"
#include "plugin/compat/cuda_allocator.h"
#include "plugin/memory/device_allocators.h"
#include "plugin/memory/oom_handler.h"

namespace keel {

/// Serves torch.cuda.memory_stats and its resets. It adds the counters that a DeviceAllocator does
/// not keep: rejected allocations, and the bytes of each private pool.
class StatsReporter {
 public:
  StatsReporter(DeviceAllocators& allocators, OomHandler& oom_handler)
      : allocators_(allocators), oom_handler_(oom_handler) {}

  caching::DeviceStats device_stats(DeviceId device);
  void reset_accumulated(DeviceId device);
  void reset_peaks(DeviceId device);
  /// Call this before a pool loses a user. It may shrink then, and its peak would be missed.
  void sample_private_pools(DeviceId device);

  /// The bytes in pages, by stream and size class. Pages are Keel's expandable segments.
  std::vector<caching::StreamSegmentSize> expandable_segment_sizes(DeviceId device);

 private:
  DeviceAllocators& allocators_;
  OomHandler& oom_handler_;
  std::array<PoolReservations, kDeviceSlots> private_pools_;
};

}  // namespace keel
