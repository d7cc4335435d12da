#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "plugin/compat/cuda_allocator.h"
#include "plugin/memory/cuda_ipc.h"
#include "plugin/memory/device_allocators.h"
#include "plugin/memory/history_recorder.h"
#include "plugin/memory/memory_profiler.h"
#include "plugin/memory/oom_handler.h"
#include "plugin/memory/sleep_coordinator.h"
#include "plugin/memory/stats_reporter.h"

namespace keel {

/// Implements PyTorch's CUDA allocator interface. It translates types and errors, and leaves every
/// decision to a DeviceAllocator or to one of its own members.
class KeelAllocator final : public compat::CudaAllocator {
  using Index = c10::DeviceIndex;
  using DeviceAllocator = keel::DeviceAllocator;  // A base class of PyTorch's has that name too.

 public:
  /// Never destroyed. The first call must come while PyTorch's own allocator is installed.
  static KeelAllocator& instance();
  /// The allocator that was installed then.
  CUDAAllocator& native() const { return native_; }
  DeviceAllocators& devices() { return allocators_; }
  CudaIpc& ipc() { return ipc_; }
  SleepCoordinator& sleep_coordinator() { return sleep_coordinator_; }

  std::string name() override;
  void init(int device_count) override;
  bool initialized() override { return initialized_ || allocators_.bound() > 0; }

  // Blocks.

  c10::DataPtr allocate(std::size_t size) override;
  c10::DataPtr allocateWithAddress(std::size_t size, void* pointer) override;
  c10::DeleterFnPtr raw_deleter() const override { return &free_block; }
  void* raw_alloc(std::size_t size) override;
  void* raw_alloc_with_stream(std::size_t size, cudaStream_t stream) override;
  void raw_delete(void* pointer) override;
  using CUDAAllocator::recordStream;
  void recordStream(const c10::DataPtr& pointer, c10::cuda::CUDAStream stream) override;
  void* getBaseAllocation(void* pointer, std::size_t* size) override;

  // The cache and its limits.

  void emptyCache(c10::MempoolId_t pool) override;
  void enable(bool caching) override { allocators_.set_caching(caching); }
  bool isEnabled() const override { return allocators_.is_caching(); }
  double getMemoryFraction(Index device) override;
  void setMemoryFraction(double fraction, Index device) override;
  void cacheInfo(Index device, std::size_t* largest_block) override;
  void attachOutOfMemoryObserver(caching::OutOfMemoryObserver observer) override {
    oom_handler_.attach_observer(std::move(observer));
  }
  void attachOomRejectionObserver(compat::OomRejectionObserver observer) override {
    oom_handler_.attach_rejection_observer(std::move(observer));
  }

  // CUDA graphs and MemPool.

  void createOrIncrefPool(Index device, c10::MempoolId_t pool,
                          std::shared_ptr<CUDAAllocator> custom_allocator) override;
  void releasePool(Index device, c10::MempoolId_t pool) override;
  int getPoolUseCount(Index device, c10::MempoolId_t pool) override;
  void setUseOnOOM(Index device, c10::MempoolId_t pool, bool use_on_oom) override;
  void setNoSplit(Index device, c10::MempoolId_t pool) override;
  void beginAllocateToPool(Index device, c10::MempoolId_t pool,
                           std::function<bool(cudaStream_t)> filter) override;
  void endAllocateToPool(Index device, c10::MempoolId_t pool) override;
  bool checkPoolLiveAllocations(Index device, c10::MempoolId_t pool,
                                const std::unordered_set<void*>& expected) override;
  std::shared_ptr<caching::AllocatorState> getCheckpointState(Index device,
                                                              c10::MempoolId_t pool) override;
  caching::CheckpointDelta setCheckpointPoolState(
      Index device, std::shared_ptr<caching::AllocatorState> state) override;

  // Copies, peer devices and other processes.

  void copy_data(void* destination, const void* source, std::size_t size) const override;
  cudaError_t memcpyAsync(void* destination, int destination_device, const void* source,
                          int source_device, std::size_t size, cudaStream_t stream,
                          bool peer_access) override;
  void enablePeerAccess(Index device, Index owner) override;
  caching::ShareableHandle shareIpcHandle(void* pointer) override {
    return ipc_.export_block(pointer);
  }
  std::shared_ptr<void> getIpcDevPtr(std::string handle) override;

  // Statistics.

  caching::DeviceStats getDeviceStats(Index device) override { return stats_.device_stats(device); }
  void resetAccumulatedStats(Index device) override { stats_.reset_accumulated(device); }
  void resetPeakStats(Index device) override { stats_.reset_peaks(device); }
  std::vector<caching::StreamSegmentSize> getExpandableSegmentSizes(Index device) override {
    return stats_.expandable_segment_sizes(device);
  }

  // Snapshots and history.

  caching::SnapshotInfo snapshot(c10::MempoolId_t pool, bool include_traces) override;
  bool isHistoryEnabled() override { return recorder_.is_on(); }
  void recordHistory(bool enabled, caching::CreateContextFn gatherer, std::size_t max_entries,
                     caching::RecordContext level, bool clear,
                     const std::vector<std::string>& skipped_actions) override {
    profiler_.record_history(enabled, gatherer, max_entries, level, clear, skipped_actions);
  }
  void attachAllocatorTraceTracker(caching::AllocatorTraceTracker tracker) override {
    profiler_.attach_tracker(std::move(tracker));
  }
  void recordAnnotation(const std::vector<std::pair<std::string, std::string>>& fields) override {
    profiler_.record_annotation(fields);
  }
  void annotateMemory(const void* pointer, const std::string& metadata) override {
    profiler_.annotate_block(pointer, metadata);
  }
  std::shared_ptr<c10::GatheredContext> getContextForPointer(const void* pointer) override {
    return profiler_.allocation_context(pointer);
  }
  void pushCompileContext(std::string& context) override {
    HistoryRecorder::push_compile_context(context);
  }
  void popCompileContext() override { HistoryRecorder::pop_compile_context(); }
  bool supportsUserMetadata() override { return true; }
  void setUserMetadata(const std::string& metadata) override {
    HistoryRecorder::user_metadata() = metadata;
  }
  std::string getUserMetadata() override { return HistoryRecorder::user_metadata(); }

 private:
  KeelAllocator();

  void* allocate_on(std::size_t size, Stream stream);
  /// The deleter of every block. Any thread may call it, with any current device.
  static void free_block(void* pointer) noexcept;
  /// False if no live block starts there.
  bool try_to_free(void* pointer) noexcept;
  static c10::DataPtr to_data_ptr(void* pointer, Index device) {
    return {pointer, pointer, &free_block, {c10::DeviceType::CUDA, device}};
  }
  /// PyTorch's allocator, which opens CUDA's IPC handles and its own, and reserves no memory for
  /// it.
  CUDAAllocator& native_importer();

  CUDAAllocator& native_ = *caching::get();
  std::once_flag native_started_;
  std::atomic<bool> initialized_ = false;
  std::atomic<bool> has_one_device_ = false;
  std::atomic<bool> logged_gpu_failure_ = false;
  HistoryRecorder recorder_;
  DeviceAllocators allocators_;
  OomHandler oom_handler_;
  CudaIpc ipc_{allocators_};
  StatsReporter stats_{allocators_, oom_handler_};
  MemoryProfiler profiler_{allocators_, recorder_};
  SleepCoordinator sleep_coordinator_{allocators_, ipc_, recorder_};
};

}  // namespace keel
