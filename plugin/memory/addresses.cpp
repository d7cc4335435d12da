// KeelAllocator's calls that name a block by its address.
#include <c10/core/impl/GPUTrace.h>
#include <c10/util/ScopeExit.h>

#include <utility>

#include "plugin/compat/torch_streams.h"
#include "plugin/memory/keel_allocator.h"
#include "plugin/memory/tagging.h"

namespace keel {

c10::DataPtr KeelAllocator::allocateWithAddress(std::size_t size, void* pointer) {
  const Index device = c10::cuda::current_device();
  if (size == 0) return to_data_ptr(nullptr, device);
  const auto block = reinterpret_cast<Address>(pointer);
  DeviceAllocator& allocator = allocators_.on(device);
  const Recording::Call call(recording_, Recording::Level::STATE);
  allocator.allocate_at({block, size}, to_keel(c10::cuda::getCurrentCUDAStream(device)),
                        Tagging::current());
  c10::DataPtr owned = to_data_ptr(pointer, device);
  if (c10::memoryProfilingEnabled()) {
    const Statistics now = allocator.statistics();
    c10::reportMemoryUsageToProfiler(pointer, static_cast<std::int64_t>(allocator.rounded(size)),
                                     now.allocated_bytes.current(), now.reserved_bytes.current(),
                                     owned.device());
  }
  if (const auto* tracer = c10::impl::GPUTrace::get_trace()) {
    (*tracer)->trace_gpu_memory_allocation(c10::kCUDA, block);
  }
  return owned;
}

std::shared_ptr<c10::GatheredContext> KeelAllocator::getContextForPointer(const void* pointer) {
  for (const DeviceId device : allocators_.used()) {
    if (const Stack stack = allocators_.on(device).stack_of(reinterpret_cast<Address>(pointer))) {
      return std::static_pointer_cast<c10::GatheredContext>(stack);
    }
  }
  return nullptr;
}

/// The entry takes the text from where every other takes the thread's metadata.
void KeelAllocator::annotateMemory(const void* pointer, const std::string& metadata) {
  const Recording::Call call(recording_, Recording::Level::ALLOC);
  std::string own = std::exchange(Recording::user_metadata(), metadata);
  const auto restore = c10::make_scope_exit([&] { Recording::user_metadata() = std::move(own); });
  for (const DeviceId device : allocators_.used()) {
    if (allocators_.on(device).annotate(reinterpret_cast<Address>(pointer))) return;
  }
  TORCH_CHECK(false, "annotateMemory: no live allocation found at pointer ", pointer,
              ". Give the data_ptr() of a CUDA tensor's storage.");
}

}  // namespace keel
