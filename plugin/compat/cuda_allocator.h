// PyTorch's CUDA allocator interface, and the globals around it.
#pragma once

#include <c10/core/StorageImpl.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "plugin/compat/torch_versions.h"

namespace keel {

namespace caching = c10::cuda::CUDACachingAllocator;

namespace compat {

using OomRejectionObserver = std::function<void(std::int64_t device, std::size_t size,
                                                std::size_t reserved, std::size_t total)>;

/// CUDAAllocator as the newest supported PyTorch has it. Under an older one, the later methods are
/// declared here and nothing calls them. A subclass marks them all `override`, and so stops
/// compiling when PyTorch changes one.
class CudaAllocator : public caching::CUDAAllocator {
 public:
  // NOLINTBEGIN(readability-identifier-naming): PyTorch's names.
#if !KEEL_TORCH_SINCE(2, 12)
  virtual std::shared_ptr<c10::GatheredContext> getContextForPointer(const void* pointer) = 0;
  virtual void attachOomRejectionObserver(OomRejectionObserver observer) = 0;
#endif
#if !KEEL_TORCH_SINCE(2, 13)
  virtual c10::DataPtr allocateWithAddress(std::size_t size, void* pointer) = 0;
#endif
#if !KEEL_TORCH_SINCE(2, 14)
  virtual void annotateMemory(const void* pointer, const std::string& metadata) = 0;
  virtual bool supportsUserMetadata() = 0;
#endif
  // NOLINTEND(readability-identifier-naming)
};

/// Makes `allocator` serve all of PyTorch's CUDA memory. CUDA must not have started.
inline void set_cuda_allocator(caching::CUDAAllocator& allocator) {
  caching::allocator.store(&allocator);
  // torch.accelerator and empty storages find the allocator here instead.
  c10::SetAllocator(c10::DeviceType::CUDA, &allocator);
}

/// These two create no context.
inline bool has_primary_context(c10::DeviceIndex device) {
  return c10::cuda::hasPrimaryContext(device);
}
inline std::optional<c10::DeviceIndex> device_with_primary_context() {
  return c10::cuda::getDeviceIndexWithPrimaryContext();
}

/// Lets PyTorch free the blocks that it was keeping for other processes.
inline void run_free_memory_callbacks() {
  auto* registry = c10::FreeCudaMemoryCallbacksRegistry();
  for (const std::string& name : registry->Keys()) registry->Create(name)->Execute();
}

/// PyTorch's caching allocator calls `action` whenever no cached block fits, on the allocation's
/// device and with its lock held. So does `run_free_memory_callbacks`.
inline void add_free_memory_callback(const std::string& name, void (*action)()) {
  struct Callback final : c10::FreeMemoryCallback {
    explicit Callback(void (*given)()) : action(given) {}
    bool Execute() override {
      action();
      return false;
    }
    void (*action)();
  };
  c10::FreeCudaMemoryCallbacksRegistry()->Register(
      name, [action] { return std::make_unique<Callback>(action); });
}

/// Gives an empty storage the memory of another process, and marks it as `_new_shared_cuda` does
/// (torch/csrc/StorageSharing.cpp), so that it is neither resized nor shared again.
inline void set_received_data(c10::StorageImpl& storage, c10::DataPtr data, std::size_t size) {
  storage.set_data_ptr_noswap(std::move(data));
  storage.set_nbytes(size);
  storage.set_resizable(false);
  storage.set_received_cuda(true);
}

}  // namespace compat
}  // namespace keel
