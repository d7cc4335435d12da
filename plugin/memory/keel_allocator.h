#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "allocator/card_allocator.h"
#include "plugin/memory/unbuilt_features.h"
#include "plugin/runtime.h"

namespace keel {

/// PyTorch's view of Keel's allocators. It translates, and leaves every decision to them.
class KeelAllocator final : public UnbuiltFeatures {
 public:
  /// Never destroyed.
  static KeelAllocator& instance();

  std::string name() override { return "keel"; }
  void init(int device_count) override;
  bool initialized() override { return initialized_; }

  c10::DataPtr allocate(std::size_t size) override;
  c10::DeleterFnPtr raw_deleter() const override { return &free_block; }
  void* raw_alloc(std::size_t size) override;
  void* raw_alloc_with_stream(std::size_t size, cudaStream_t stream) override;
  void raw_delete(void* pointer) override { free_block(pointer); }
  using CUDAAllocator::recordStream;
  void recordStream(const c10::DataPtr& pointer, c10::cuda::CUDAStream stream) override;
  void emptyCache(c10::MempoolId_t pool) override;

  double getMemoryFraction(c10::DeviceIndex device) override;
  void setMemoryFraction(double fraction, c10::DeviceIndex device) override;
  void cacheInfo(c10::DeviceIndex device, std::size_t* largest_block) override;
  void attachOutOfMemoryObserver(torch_cuda::OutOfMemoryObserver observer) override;

  torch_cuda::DeviceStats getDeviceStats(c10::DeviceIndex device) override;
  void resetAccumulatedStats(c10::DeviceIndex device) override;
  void resetPeakStats(c10::DeviceIndex device) override;

  void enablePeerAccess(c10::DeviceIndex device, c10::DeviceIndex owner) override;
  void copy_data(void* destination, const void* source, std::size_t size) const override;
  cudaError_t memcpyAsync(void* destination, int destination_device, const void* source,
                          int source_device, std::size_t size, cudaStream_t stream,
                          bool peer_access) override;

 private:
  KeelAllocator() = default;

  /// The one deleter. Any thread may call it, with any current device.
  static void free_block(void* pointer) noexcept;
  void* allocate_on(std::size_t size, Stream stream);
  void report_out_of_memory(std::size_t size, DeviceId device);
  CardAllocator& on(DeviceId device);

  std::atomic<bool> initialized_ = false;
  std::mutex mutex_;
  std::array<std::atomic<CardAllocator*>, kMostDevices> devices_{};
  std::vector<torch_cuda::OutOfMemoryObserver> observers_;
};

}  // namespace keel
