#pragma once

#include <c10/cuda/CUDACachingAllocator.h>

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "allocator/device/pool_reservations.h"
#include "plugin/compat/torch_versions.h"
#include "plugin/memory/device_allocators.h"
#include "plugin/memory/oom_rejections.h"
#include "plugin/memory/process_sharing.h"
#include "plugin/memory/recording.h"

namespace keel {

namespace caching = c10::cuda::CUDACachingAllocator;

/// PyTorch's view of Keel's allocators. It translates, and leaves every decision to them.
class KeelAllocator final : public caching::CUDAAllocator {
  using Index = c10::DeviceIndex;
  using DeviceAllocator = keel::DeviceAllocator;  // A base class of PyTorch's has that name too.

 public:
  /// Never destroyed. The first call must come while PyTorch's own allocator is installed.
  static KeelAllocator& instance();
  CUDAAllocator& native() const { return native_; }
  DeviceAllocators& devices() { return allocators_; }

  // Blocks and limits, in keel_allocator.cpp.

  std::string name() override;
  void init(int device_count) override;
  bool initialized() override { return initialized_ || allocators_.bound() > 0; }

  c10::DataPtr allocate(std::size_t size) override;
  c10::DeleterFnPtr raw_deleter() const override { return &free_block; }
  void* raw_alloc(std::size_t size) override;
  void* raw_alloc_with_stream(std::size_t size, cudaStream_t stream) override;
  void raw_delete(void* pointer) override;
  using CUDAAllocator::recordStream;
  void recordStream(const c10::DataPtr& pointer, c10::cuda::CUDAStream stream) override;
  void emptyCache(c10::MempoolId_t pool) override;
  void enable(bool caching) override { allocators_.set_caching(caching); }
  bool isEnabled() const override { return allocators_.is_caching(); }

  double getMemoryFraction(Index device) override;
  void setMemoryFraction(double fraction, Index device) override;
  void cacheInfo(Index device, std::size_t* largest_block) override;
  void attachOutOfMemoryObserver(caching::OutOfMemoryObserver observer) override;

  // Graphs and pools, in pools.cpp.

  void createOrIncrefPool(Index device, c10::MempoolId_t pool,
                          std::shared_ptr<CUDAAllocator> own_allocator) override;
  void releasePool(Index device, c10::MempoolId_t pool) override;
  int getPoolUseCount(Index device, c10::MempoolId_t pool) override;
  void setUseOnOOM(Index device, c10::MempoolId_t pool, bool lends) override;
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

  // Peers and processes, in peers.cpp.

  void enablePeerAccess(Index device, Index owner) override;
  void copy_data(void* destination, const void* source, std::size_t size) const override;
  cudaError_t memcpyAsync(void* destination, int destination_device, const void* source,
                          int source_device, std::size_t size, cudaStream_t stream,
                          bool peer_access) override;
  void* getBaseAllocation(void* pointer, std::size_t* size) override;
  caching::ShareableHandle shareIpcHandle(void* pointer) override;
  std::shared_ptr<void> getIpcDevPtr(std::string handle) override;
  ProcessSharing& sharing() { return sharing_; }

  // Blocks by their address, in addresses.cpp.

  // NOLINTBEGIN(readability-identifier-naming): the names of a later PyTorch.
  c10::DataPtr allocateWithAddress(std::size_t size, void* pointer) KEEL_OVERRIDE_SINCE_2_13;
  std::shared_ptr<c10::GatheredContext> getContextForPointer(const void* pointer)
      KEEL_OVERRIDE_SINCE_2_12;
  void annotateMemory(const void* pointer, const std::string& metadata) KEEL_OVERRIDE_SINCE_2_14;
  // NOLINTEND(readability-identifier-naming)

  // Sleep, in sleeping.cpp.

  std::string why_tag_stays(Tag tag);
  void sleep(const Tags& tags, bool keep);
  void wake(const Tags& tags, bool release_host);

  // Statistics, snapshots and history, in watching.cpp.

  caching::DeviceStats getDeviceStats(Index device) override;
  void resetAccumulatedStats(Index device) override;
  void resetPeakStats(Index device) override;
  std::vector<caching::StreamSegmentSize> getExpandableSegmentSizes(Index device) override;
  caching::SnapshotInfo snapshot(c10::MempoolId_t pool, bool include_traces) override;
  bool isHistoryEnabled() override { return recording_.is_on(); }
  void recordHistory(bool enabled, caching::CreateContextFn gatherer, std::size_t most_entries,
                     caching::RecordContext level, bool clear,
                     const std::vector<std::string>& skipped) override;
  void recordAnnotation(const std::vector<std::pair<std::string, std::string>>& fields) override;
  void pushCompileContext(std::string& context) override;
  void popCompileContext() override;
  void setUserMetadata(const std::string& metadata) override;
  std::string getUserMetadata() override;
  void attachAllocatorTraceTracker(caching::AllocatorTraceTracker tracker) override;
  // NOLINTBEGIN(readability-identifier-naming): the names of a later PyTorch.
  bool supportsUserMetadata() KEEL_OVERRIDE_SINCE_2_14 { return true; }
  void attachOomRejectionObserver(OomRejections::Observer observer) KEEL_OVERRIDE_SINCE_2_12 {
    rejections_.attach(std::move(observer));
  }
  // NOLINTEND(readability-identifier-naming)

 private:
  KeelAllocator();

  /// The one deleter. Any thread may call it, with any current device.
  static void free_block(void* pointer) noexcept;
  /// False if no live block starts there.
  bool try_to_free(void* pointer) noexcept;
  static c10::DataPtr to_data_ptr(void* pointer, Index device) {
    return {pointer, pointer, &free_block, {c10::DeviceType::CUDA, device}};
  }
  void* allocate_on(std::size_t size, Stream stream);
  [[noreturn]] void report_out_of_memory(std::size_t size, DeviceId device, const char* message);
  /// Throws unless a live block starts there.
  std::pair<Location, Backing> locate(void* pointer);
  /// PyTorch's allocator, which opens CUDA's IPC handles and its own, and holds no memory for that.
  CUDAAllocator& native_importer();

  CUDAAllocator& native_ = *caching::get();
  std::once_flag native_started_;
  std::atomic<bool> initialized_ = false;
  std::atomic<bool> has_one_device_ = false;
  std::atomic<bool> said_gpu_failed_ = false;
  Recording recording_;
  DeviceAllocators allocators_;
  ProcessSharing sharing_{allocators_};
  c10::ApproximateClockToUnixTimeConverter clock_;
  std::mutex observers_mutex_;
  std::vector<caching::OutOfMemoryObserver> observers_;
  OomRejections rejections_;
  std::array<PoolReservations, kDeviceSlots> pool_reservations_;
};

}  // namespace keel
