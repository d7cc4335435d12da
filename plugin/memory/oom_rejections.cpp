#include "plugin/memory/oom_rejections.h"

#include <c10/cuda/CUDAAllocatorConfig.h>

#include <algorithm>

#include "plugin/compat/torch_versions.h"
#include "plugin/state/process_state.h"
#include "runtime/errors.h"

namespace keel {

void OomRejections::attach(Observer observer) {
  const std::lock_guard lock(mutex_);
  observers_.push_back(std::move(observer));
}

void OomRejections::throw_if_rejected(std::size_t size, DeviceId device, DeviceAllocator& allocator,
                                      const char* message) {
  using Config = c10::cuda::CUDACachingAllocator::CUDAAllocatorConfig;
  if (!torch_versions::throws_on_cudamalloc_oom<Config>()) return;
  const std::size_t reserved = allocator.statistics().reserved_bytes.current();
  const std::size_t limit = allocator.limit();
  // Then it was other users of the GPU that left no room.
  if (size <= limit - std::min(limit, reserved)) return;

  std::unique_lock lock(mutex_);
  ++counts_[device];
  const std::vector<Observer> observers = observers_;
  lock.unlock();  // An observer may take the GIL.
  ProcessState& runtime = ProcessState::instance();
  for (const Observer& observer : observers) {
    try {
      observer(device, size, reserved, runtime.device(device).properties.total_memory);
    } catch (const std::exception& error) {
      runtime.log().warning("an observer of rejected allocations threw: ", error.what());
    }
  }
  // Programs tell a rejection from a full GPU by these words of PyTorch's.
  C10_THROW_ERROR(OutOfMemoryError,
                  concat(message, " Allocation was preemptively rejected because it would exceed ",
                         "per_process_memory_fraction limit."));
}

std::int64_t OomRejections::count(DeviceId device) {
  const std::lock_guard lock(mutex_);
  return counts_[device];
}

void OomRejections::reset_count(DeviceId device) {
  const std::lock_guard lock(mutex_);
  counts_.erase(device);
}

}  // namespace keel
