// Converts Keel's statistics, snapshots and history entries to PyTorch's records.
#pragma once

#include <c10/core/CachingDeviceAllocator.h>

#include <map>
#include <memory>

#include "allocator/observe/statistics.h"
#include "allocator/pool/snapshot.h"
#include "plugin/compat/torch_versions.h"

namespace keel::compat {

using RecordLevel = c10::CachingDeviceAllocator::RecordContext;
using Annotation = c10::CachingDeviceAllocator::AnnotationEntry;
using ContextGatherer = c10::CachingDeviceAllocator::CreateContextFn;
using DurationStat = c10::CachingAllocator::DurationStat;

/// Records are stamped with a fast clock's readings, which a TimeConverter makes into Unix time.
inline c10::approx_time_t approximate_time() { return c10::getApproximateTime(); }
using TimeConverter = c10::ApproximateClockToUnixTimeConverter;

c10::CachingAllocator::Stat to_torch(const Counters::Reading& reading);
c10::CachingDeviceAllocator::DeviceStats to_torch(const Statistics& statistics);
c10::CachingDeviceAllocator::SegmentInfo to_torch(DeviceId device,
                                                  const Snapshot::SegmentInfo& part);
/// Its time is still the approximate clock's: see `convert_time`.
c10::CachingDeviceAllocator::TraceEntry to_torch(DeviceId device, const History::Entry& entry);
/// From a name such as "free_requested". Throws if PyTorch has no such action.
History::Action parse_action(const std::string& name);

inline std::shared_ptr<c10::GatheredContext> to_context(const Stack& stack) {
  return std::static_pointer_cast<c10::GatheredContext>(stack);
}

/// Replaces the approximate clock's reading in a trace entry or an annotation by Unix time in µs.
template <typename Record, typename Converter>
void convert_time(Record& record, const Converter& to_unix_nanoseconds) {
  record.time_.t_ = to_unix_nanoseconds(record.time_.approx_t_) / 1000;
}

/// Counts that many of the out-of-memory errors as rejections, if this PyTorch tells them apart.
void set_oom_rejections(c10::CachingDeviceAllocator::DeviceStats& stats, std::int64_t count);

/// Whether DeviceStats lists the bytes of each private pool. If not, the setter does nothing.
constexpr bool kHasPrivatePoolStats = KEEL_TORCH_SINCE(2, 13);
void set_private_pool_stats(c10::CachingDeviceAllocator::DeviceStats& stats,
                            const std::map<PoolId, Counters>& reserved_bytes);

}  // namespace keel::compat
