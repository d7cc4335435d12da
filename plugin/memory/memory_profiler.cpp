#include "plugin/memory/memory_profiler.h"

#include <c10/util/ScopeExit.h>

#include <bitset>

#include "plugin/compat/allocator_config.h"
#include "plugin/compat/torch_records.h"
#include "plugin/memory/torch_options.h"

namespace keel {

void MemoryProfiler::record_history(bool enabled, HistoryRecorder::Gatherer gatherer,
                                    std::size_t max_entries, HistoryRecorder::Level level,
                                    bool clear, const std::vector<std::string>& skipped_actions) {
  // An unknown name must throw before anything has changed.
  std::bitset<History::kActions> skipped;
  for (const std::string& name : skipped_actions) {
    skipped.set(static_cast<std::size_t>(compat::parse_action(name)));
  }
  History::Options options = recorder_.configure(enabled, gatherer, max_entries, level, clear);
  options.skipped = skipped;
  allocators_.configure_history(options);
}

void MemoryProfiler::attach_tracker(caching::AllocatorTraceTracker tracker) {
  allocators_.attach_tracker(
      [tracker = std::move(tracker)](DeviceId device, const History::Entry& entry) {
        tracker(compat::to_torch(device, entry));
      });
}

void MemoryProfiler::record_annotation(
    const std::vector<std::pair<std::string, std::string>>& fields) {
  if (!recorder_.is_on()) return;
  HistoryRecorder::Annotation annotation(c10::cuda::current_device(), compat::approximate_time());
  for (const auto& [name, value] : fields) annotation.recordUserMetadata(name, value);
  recorder_.annotate(std::move(annotation));
}

void MemoryProfiler::annotate_block(const void* pointer, const std::string& metadata) {
  const HistoryRecorder::StackScope stack(recorder_, HistoryRecorder::Level::ALLOC);
  // Every entry takes its text from the thread's metadata, so that is replaced for this one.
  std::string previous = std::exchange(HistoryRecorder::user_metadata(), metadata);
  const auto restore =
      c10::make_scope_exit([&] { HistoryRecorder::user_metadata() = std::move(previous); });
  for (const DeviceId device : allocators_.used()) {
    if (allocators_.on(device).monitor().annotate(reinterpret_cast<Address>(pointer))) return;
  }
  TORCH_CHECK(false, "annotateMemory: no live allocation found at pointer ", pointer,
              ". Give the data_ptr() of a CUDA tensor's storage.");
}

std::shared_ptr<c10::GatheredContext> MemoryProfiler::allocation_context(const void* pointer) {
  for (const DeviceId device : allocators_.used()) {
    if (const Stack stack =
            allocators_.on(device).monitor().stack_of(reinterpret_cast<Address>(pointer))) {
      return compat::to_context(stack);
    }
  }
  return nullptr;
}

caching::SnapshotInfo MemoryProfiler::snapshot(std::optional<PoolId> only, bool include_traces,
                                               int device_count) {
  const auto to_unix_time = clock_.makeConverter();
  caching::SnapshotInfo info;
  torch_options::read_variable();
  info.config_metadata = compat::allocator_config::describe();
  if (include_traces) {
    info.device_traces.resize(device_count);
    info.external_annotations = recorder_.annotations();
    for (auto& annotation : info.external_annotations) {
      compat::convert_time(annotation, to_unix_time);
    }
  }
  for (const DeviceId device : allocators_.used()) {
    const Snapshot taken = allocators_.on(device).monitor().snapshot(only, include_traces);
    for (const Snapshot::SegmentInfo& part : taken.segments) {
      info.segments.push_back(compat::to_torch(device, part));
    }
    for (const History::Entry& entry : taken.history) {
      auto& trace = info.device_traces.at(device);
      compat::convert_time(trace.emplace_back(compat::to_torch(device, entry)), to_unix_time);
    }
  }
  return info;
}

}  // namespace keel
