// Keel's statistics, snapshots and history entries, in PyTorch's types.
#pragma once

#include <c10/core/CachingDeviceAllocator.h>

#include "allocator/core/snapshot.h"
#include "allocator/observe/statistics.h"

namespace keel {

c10::CachingAllocator::Stat to_torch(const Counters::Reading& reading);
c10::CachingAllocator::StatArray to_stat_array(const Counters& counters);
c10::CachingDeviceAllocator::DeviceStats to_torch(const Statistics& statistics);
c10::CachingDeviceAllocator::SegmentInfo to_torch(DeviceId device, const Snapshot::Part& part);
/// Its time is still the approximate clock's.
c10::CachingDeviceAllocator::TraceEntry to_torch(DeviceId device, const History::Entry& entry);
/// From a name such as "free_requested". Throws if PyTorch has no such action.
History::Action parse_action(const std::string& name);

}  // namespace keel
