// KeelAllocator's statistics, snapshots and history.
#include <algorithm>
#include <bitset>
#include <map>

#include "plugin/memory/keel_allocator.h"
#include "plugin/memory/torch_options.h"
#include "plugin/memory/torch_records.h"

namespace keel {
namespace {

/// PyTorch's settings as they were given.
caching::AllocatorConfigInfo describe_settings() {
  using Common = c10::CachingAllocator::AcceleratorAllocatorConfig;
  using Config = caching::CUDAAllocatorConfig;
  torch_options::read_variable();
  caching::AllocatorConfigInfo info{};
  info.garbage_collection_threshold = Common::garbage_collection_threshold();
  info.max_split_size = Common::max_split_size();
  info.pinned_num_register_threads = Config::pinned_num_register_threads();
  info.expandable_segments = Common::use_expandable_segments();
  info.release_lock_on_malloc = Config::release_lock_on_cudamalloc();
  info.pinned_use_host_register = Config::pinned_use_cuda_host_register();
  info.graph_capture_record_stream_reuse = Config::graph_capture_record_stream_reuse();
  info.last_allocator_settings = Common::last_allocator_settings();
  info.roundup_power2_divisions = Common::roundup_power2_divisions();
#if KEEL_TORCH_SINCE(2, 13)
  info.max_round_threshold = Common::pinned_max_round_threshold();
  info.max_cached_size = Common::pinned_max_cached_size();
#endif
  return info;
}

}  // namespace

caching::DeviceStats KeelAllocator::getDeviceStats(Index device) {
  DeviceAllocator& allocator = allocators_.on(device);
  allocator.catch_up();
  caching::DeviceStats stats = to_torch(allocator.statistics());
#if KEEL_TORCH_SINCE(2, 12)
  stats.num_oom_rejections = rejections_.count(device);
  stats.num_ooms -= std::min(stats.num_ooms, stats.num_oom_rejections);
#endif
#if KEEL_TORCH_SINCE(2, 13)
  for (const auto& [pool, bytes] : pool_reservations_.at(device).update(allocator)) {
    stats.reserved_bytes_by_private_pools[pool] = to_stat_array(bytes);
  }
#endif
  return stats;
}

void KeelAllocator::resetAccumulatedStats(Index device) {
  DeviceAllocator& allocator = allocators_.on(device);
  allocator.reset_totals();
  rejections_.reset_count(device);
  if (KEEL_TORCH_SINCE(2, 13)) pool_reservations_.at(device).reset_totals(allocator);
}

void KeelAllocator::resetPeakStats(Index device) {
  DeviceAllocator& allocator = allocators_.on(device);
  allocator.reset_peaks();
  if (KEEL_TORCH_SINCE(2, 13)) pool_reservations_.at(device).reset_peaks(allocator);
}

std::vector<caching::StreamSegmentSize> KeelAllocator::getExpandableSegmentSizes(Index device) {
  std::map<std::pair<StreamId, SizeClass>, std::size_t> totals;
  for (const Snapshot::Part& part : allocators_.on(device).segments()) {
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

caching::SnapshotInfo KeelAllocator::snapshot(c10::MempoolId_t pool, bool include_traces) {
  const auto set_unix_time = [convert = clock_.makeConverter()](auto& record) {
    record.time_.t_ = convert(record.time_.approx_t_) / 1000;
  };
  caching::SnapshotInfo info;
  info.config_metadata = describe_settings();
  if (include_traces) {
    if (initialized()) info.device_traces.resize(c10::cuda::device_count());
    info.external_annotations = recording_.annotations();
    std::ranges::for_each(info.external_annotations, set_unix_time);
  }
  for (const DeviceId device : allocators_.used()) {
    const Snapshot taken = allocators_.on(device).snapshot(
        pool == PoolId() ? std::nullopt : std::optional(pool), include_traces);
    for (const Snapshot::Part& part : taken.segments)
      info.segments.push_back(to_torch(device, part));
    for (const History::Entry& entry : taken.history) {
      set_unix_time(info.device_traces.at(device).emplace_back(to_torch(device, entry)));
    }
  }
  return info;
}

void KeelAllocator::recordHistory(bool enabled, caching::CreateContextFn gatherer,
                                  std::size_t most_entries, caching::RecordContext level,
                                  bool clear, const std::vector<std::string>& skipped) {
  std::bitset<History::kActions> skipped_actions;
  for (const std::string& name : skipped) {
    skipped_actions.set(static_cast<std::size_t>(parse_action(name)));
  }
  History::Options options = recording_.configure(enabled, gatherer, most_entries, level, clear);
  options.skipped = skipped_actions;
  allocators_.configure_history(options);
}

void KeelAllocator::recordAnnotation(
    const std::vector<std::pair<std::string, std::string>>& fields) {
  if (!recording_.is_on()) return;
  Recording::Annotation annotation(c10::cuda::current_device(), c10::getApproximateTime());
  for (const auto& [name, value] : fields) annotation.recordUserMetadata(name, value);
  recording_.annotate(std::move(annotation));
}

void KeelAllocator::pushCompileContext(std::string& context) {
  Recording::compile_contexts().push_back(context);
}

/// Recording may have begun inside the region that ends here.
void KeelAllocator::popCompileContext() {
  if (!Recording::compile_contexts().empty()) Recording::compile_contexts().pop_back();
}

void KeelAllocator::setUserMetadata(const std::string& metadata) {
  Recording::user_metadata() = metadata;
}

std::string KeelAllocator::getUserMetadata() { return Recording::user_metadata(); }

void KeelAllocator::attachAllocatorTraceTracker(caching::AllocatorTraceTracker tracker) {
  allocators_.attach_tracker(
      [tracker = std::move(tracker)](DeviceId device, const History::Entry& entry) {
        tracker(to_torch(device, entry));
      });
}

}  // namespace keel
