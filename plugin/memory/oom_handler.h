#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "allocator/device/device_allocator.h"
#include "plugin/compat/cuda_allocator.h"

namespace keel {

/// Reports a failed allocation as PyTorch does: to the profiler, to observers, and by throwing. Any
/// thread may call it. Observers may take the GIL, so they are called with no lock held.
///
/// Under PyTorch's option `throw_on_cudamalloc_oom`, a request that would exceed the memory
/// fraction counts as rejected and not as out of memory, and goes to the rejection observers. Keel
/// never asks the driver for more than that fraction, with or without the option.
class OomHandler {
 public:
  void attach_observer(caching::OutOfMemoryObserver observer);
  void attach_rejection_observer(compat::OomRejectionObserver observer);

  /// @throws c10::OutOfMemoryError with `message`, always.
  [[noreturn]] void raise(std::size_t size, DeviceId device, DeviceAllocator& allocator,
                          const char* message);

  std::int64_t rejections(DeviceId device);
  void reset_rejections(DeviceId device);

 private:
  void raise_if_rejected(std::size_t size, DeviceId device, DeviceAllocator& allocator,
                         const char* message);

  std::mutex mutex_;
  std::vector<caching::OutOfMemoryObserver> observers_;
  std::vector<compat::OomRejectionObserver> rejection_observers_;
  std::map<DeviceId, std::int64_t> rejections_;
};

}  // namespace keel
