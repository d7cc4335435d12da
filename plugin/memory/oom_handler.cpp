#include "plugin/memory/oom_handler.h"

#include <algorithm>

#include "plugin/compat/allocator_config.h"
#include "plugin/state/process_state.h"
#include "runtime/errors.h"

namespace keel {

void OomHandler::attach_observer(caching::OutOfMemoryObserver observer) {
  const std::lock_guard lock(mutex_);
  observers_.push_back(std::move(observer));
}

void OomHandler::attach_rejection_observer(compat::OomRejectionObserver observer) {
  const std::lock_guard lock(mutex_);
  rejection_observers_.push_back(std::move(observer));
}

void OomHandler::raise(std::size_t size, DeviceId device, DeviceAllocator& allocator,
                       const char* message) {
  const Statistics now = allocator.monitor().statistics();
  c10::reportOutOfMemoryToProfiler(static_cast<std::int64_t>(size), now.allocated_bytes.current(),
                                   now.reserved_bytes.current(),
                                   {c10::DeviceType::CUDA, static_cast<c10::DeviceIndex>(device)});
  raise_if_rejected(size, device, allocator, message);

  std::unique_lock lock(mutex_);
  const auto observers = observers_;
  lock.unlock();
  const std::size_t free = ProcessState::instance().driver().memory_info(device).free;
  for (const auto& observer : observers) observer(device, size, allocator.limit(), free);
  C10_THROW_ERROR(OutOfMemoryError, message);
}

void OomHandler::raise_if_rejected(std::size_t size, DeviceId device, DeviceAllocator& allocator,
                                   const char* message) {
  if (!compat::allocator_config::throw_on_cudamalloc_oom()) return;
  const std::size_t reserved = allocator.monitor().statistics().reserved_bytes.current();
  const std::size_t limit = allocator.limit();
  // A request within the limit failed because other users of the GPU left no room.
  if (size <= limit - std::min(limit, reserved)) return;

  std::unique_lock lock(mutex_);
  ++rejections_[device];
  const auto observers = rejection_observers_;
  lock.unlock();
  ProcessState& process = ProcessState::instance();
  for (const auto& observer : observers) {
    try {
      observer(device, size, reserved, process.device(device).properties.total_memory);
    } catch (const std::exception& error) {
      process.log().warning("an observer of rejected allocations threw: ", error.what());
    }
  }
  // Programs tell a rejection from a full GPU by these words of PyTorch's.
  C10_THROW_ERROR(OutOfMemoryError,
                  concat(message, " Allocation was preemptively rejected because it would exceed ",
                         "per_process_memory_fraction limit."));
}

std::int64_t OomHandler::rejections(DeviceId device) {
  const std::lock_guard lock(mutex_);
  return rejections_[device];
}

void OomHandler::reset_rejections(DeviceId device) {
  const std::lock_guard lock(mutex_);
  rejections_.erase(device);
}

}  // namespace keel
