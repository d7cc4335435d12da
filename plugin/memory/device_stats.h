// Keel's statistics under the names that torch.cuda.memory_stats() gives them.
#pragma once

#include <c10/core/CachingDeviceAllocator.h>

#include "allocator/statistics.h"

namespace keel {

inline c10::CachingAllocator::StatArray to_stat_array(const Counters& counters) {
  const auto stat = [](const Counter& counter) {
    return c10::CachingAllocator::Stat{counter.current, counter.peak, counter.added,
                                       counter.removed};
  };
  return {stat(counters.all), stat(counters.small), stat(counters.large)};
}

/// A page counts as a segment. No block is "oversize", since every block can be split.
inline c10::CachingDeviceAllocator::DeviceStats to_device_stats(const Statistics& statistics) {
  c10::CachingDeviceAllocator::DeviceStats stats;
  stats.allocation = to_stat_array(statistics.allocations);
  stats.segment = to_stat_array(statistics.pages);
  stats.active = to_stat_array(statistics.active_blocks);
  stats.inactive_split = to_stat_array(statistics.split_pages);
  stats.allocated_bytes = to_stat_array(statistics.allocated_bytes);
  stats.reserved_bytes = to_stat_array(statistics.reserved_bytes);
  stats.active_bytes = to_stat_array(statistics.active_bytes);
  stats.inactive_split_bytes = to_stat_array(statistics.split_bytes);
  stats.requested_bytes = to_stat_array(statistics.requested_bytes);
  stats.num_alloc_retries = statistics.totals.retries;
  stats.num_ooms = statistics.totals.out_of_memory_errors;
  stats.num_sync_all_streams = statistics.totals.device_waits;
  stats.num_device_alloc = statistics.totals.maps;
  stats.num_device_free = statistics.totals.unmaps;
  stats.max_split_size = -1;
  return stats;
}

}  // namespace keel
