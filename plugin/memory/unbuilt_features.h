#pragma once

#include <c10/cuda/CUDACachingAllocator.h>

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace keel {

namespace torch_cuda = c10::cuda::CUDACachingAllocator;

/// The parts of PyTorch's allocator interface that Keel does not have yet. Asking for one raises
/// NotImplementedError with the feature's name; asking whether it is on, or turning it off, works.
class UnbuiltFeatures : public torch_cuda::CUDAAllocator {
 public:
  using Index = c10::DeviceIndex;
  using PoolId = c10::MempoolId_t;
  using StreamFilter = std::function<bool(cudaStream_t)>;

  // A capture is refused at its first allocation. Refusing it here would leave PyTorch's random
  // number generators in capture mode, and break the program that falls back to eager code.
  void beginAllocateToPool(Index device, PoolId pool, StreamFilter filter) override;
  void endAllocateToPool(Index device, PoolId pool) override;
  void releasePool(Index, PoolId) override {}

  int getPoolUseCount(Index, PoolId) override { refuse(kPools); }
  void createOrIncrefPool(Index, PoolId, std::shared_ptr<CUDAAllocator>) override {
    refuse(kPools);
  }
  void setUseOnOOM(Index, PoolId, bool) override { refuse(kPools); }
  void setNoSplit(Index, PoolId) override { refuse(kPools); }
  bool checkPoolLiveAllocations(Index, PoolId, const std::unordered_set<void*>&) override {
    refuse(kPools);
  }
  std::shared_ptr<torch_cuda::AllocatorState> getCheckpointState(Index, PoolId) override {
    refuse(kPools);
  }
  torch_cuda::CheckpointDelta setCheckpointPoolState(
      Index, std::shared_ptr<torch_cuda::AllocatorState>) override {
    refuse(kPools);
  }

  void* getBaseAllocation(void*, std::size_t*) override { refuse(kSharing); }
  torch_cuda::ShareableHandle shareIpcHandle(void*) override { refuse(kSharing); }
  std::shared_ptr<void> getIpcDevPtr(std::string) override { refuse(kSharing); }

  torch_cuda::SnapshotInfo snapshot(PoolId, bool) override { refuse(kHistory); }
  std::vector<torch_cuda::StreamSegmentSize> getExpandableSegmentSizes(Index) override {
    refuse(kHistory);
  }
  void attachAllocatorTraceTracker(torch_cuda::AllocatorTraceTracker) override { refuse(kHistory); }
  bool isHistoryEnabled() override { return false; }
  void recordHistory(bool enabled, torch_cuda::CreateContextFn, std::size_t,
                     torch_cuda::RecordContext, bool, const std::vector<std::string>&) override {
    if (enabled) refuse(kHistory);
  }

  bool isEnabled() const override { return true; }
  void enable(bool caching) override {
    if (!caching) refuse("turning caching off");
  }

 protected:
  /// Throws if PyTorch wants this stream's allocations in a private pool.
  void refuse_if_routed(Index device, cudaStream_t stream);

 private:
  static constexpr const char* kPools = "CUDA graphs and MemPool";
  static constexpr const char* kSharing = "sharing CUDA tensors between processes";
  static constexpr const char* kHistory = "memory snapshots and history";

  [[noreturn]] static void refuse(const char* feature);

  std::mutex routes_mutex_;
  std::map<std::pair<Index, PoolId>, StreamFilter> routes_;
  std::atomic<bool> any_routes_ = false;
};

}  // namespace keel
