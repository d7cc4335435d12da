// KeelAllocator's statistics, snapshots and history.
#include <algorithm>
#include <map>

#include "plugin/memory/keel_allocator.h"
#include "plugin/memory/torch_records.h"

namespace keel {
namespace {

/// PyTorch's settings as they were given. Most have no effect on Keel.
caching::AllocatorConfigInfo describe_settings() {
  using Common = c10::CachingAllocator::AcceleratorAllocatorConfig;
  using Config = caching::CUDAAllocatorConfig;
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
  return info;
}

}  // namespace

caching::DeviceStats KeelAllocator::getDeviceStats(Index device) {
  CardAllocator& allocator = allocators_.on(device);
  allocator.catch_up();
  return to_torch(allocator.statistics());
}

void KeelAllocator::resetAccumulatedStats(Index device) { allocators_.on(device).reset_totals(); }

void KeelAllocator::resetPeakStats(Index device) { allocators_.on(device).reset_peaks(); }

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
  History::Options options;
  options.capacity = enabled ? std::max<std::size_t>(most_entries, 1) : 0;
  options.stacks_in_entries = level >= Recording::Level::ALLOC;
  options.clear = clear;
  for (const std::string& name : skipped) {
    if (torch_versions::is_torchs_own_action(name)) continue;
    options.skipped.set(static_cast<std::size_t>(parse_action(name)));
  }
  recording_.configure(options, gatherer, enabled ? level : Recording::Level::NEVER);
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
