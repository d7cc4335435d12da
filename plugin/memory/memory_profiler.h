#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "plugin/compat/cuda_allocator.h"
#include "plugin/memory/device_allocators.h"
#include "plugin/memory/history_recorder.h"

namespace keel {

/// Serves torch.cuda.memory._record_memory_history and _snapshot, over all devices. Each
/// DeviceAllocator keeps its own history, and the HistoryRecorder knows who is calling.
class MemoryProfiler {
 public:
  MemoryProfiler(DeviceAllocators& allocators, HistoryRecorder& recorder)
      : allocators_(allocators), recorder_(recorder) {}

  void record_history(bool enabled, HistoryRecorder::Gatherer gatherer, std::size_t max_entries,
                      HistoryRecorder::Level level, bool clear,
                      const std::vector<std::string>& skipped_actions);
  void attach_tracker(caching::AllocatorTraceTracker tracker);
  void record_annotation(const std::vector<std::pair<std::string, std::string>>& fields);
  /// Adds an entry about a live block to the history.
  /// @throws c10::Error if no live block starts at `pointer`.
  void annotate_block(const void* pointer, const std::string& metadata);

  /// Where a live block was allocated, or null if that was not recorded.
  std::shared_ptr<c10::GatheredContext> allocation_context(const void* pointer);
  /// @param only The pool to list, or nothing for all.
  /// @param device_count The number of traces to return, with `include_traces`.
  caching::SnapshotInfo snapshot(std::optional<PoolId> only, bool include_traces, int device_count);

 private:
  DeviceAllocators& allocators_;
  HistoryRecorder& recorder_;
  compat::TimeConverter clock_;
};

}  // namespace keel
