#include "plugin/memory/stats_reporter.h"

#include <map>

#include "plugin/compat/torch_records.h"

namespace keel {

caching::DeviceStats StatsReporter::device_stats(DeviceId device) {
  DeviceAllocator& allocator = allocators_.on(device);
  allocator.monitor().process_events();
  caching::DeviceStats stats = compat::to_torch(allocator.monitor().statistics());
  compat::set_oom_rejections(stats, oom_handler_.rejections(device));
  if (compat::kHasPrivatePoolStats) {
    compat::set_private_pool_stats(stats, private_pools_.at(device).update(allocator));
  }
  return stats;
}

void StatsReporter::reset_accumulated(DeviceId device) {
  DeviceAllocator& allocator = allocators_.on(device);
  allocator.monitor().reset_totals();
  oom_handler_.reset_rejections(device);
  if (compat::kHasPrivatePoolStats) private_pools_.at(device).reset_totals(allocator);
}

void StatsReporter::reset_peaks(DeviceId device) {
  DeviceAllocator& allocator = allocators_.on(device);
  allocator.monitor().reset_peaks();
  if (compat::kHasPrivatePoolStats) private_pools_.at(device).reset_peaks(allocator);
}

void StatsReporter::sample_private_pools(DeviceId device) {
  if (compat::kHasPrivatePoolStats) private_pools_.at(device).update(allocators_.on(device));
}

std::vector<caching::StreamSegmentSize> StatsReporter::expandable_segment_sizes(DeviceId device) {
  std::map<std::pair<StreamId, SizeClass>, std::size_t> totals;
  for (const Snapshot::SegmentInfo& part : allocators_.on(device).monitor().segments()) {
    const Segment& segment = part.segment;
    if (segment.is_pages) totals[{segment.stream, segment.size_class}] += segment.addresses.size;
  }
  std::vector<caching::StreamSegmentSize> sizes;
  sizes.reserve(totals.size());
  for (const auto& [key, bytes] : totals) {
    sizes.emplace_back(reinterpret_cast<cudaStream_t>(key.first), key.second == SizeClass::small,
                       bytes);
  }
  return sizes;
}

}  // namespace keel
