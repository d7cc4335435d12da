#include "plugin/memory/cuda_memory.h"

#include "plugin/memory/keel_allocator.h"
#include "plugin/memory/pinned_allocator.h"
#include "runtime/cuda/driver_api.h"

namespace keel {

const char* no_gpu_reason() { return gpu_seems_present() ? nullptr : "no CUDA device is visible"; }

bool cuda_has_started() { return caching::get()->initialized(); }

void use_keel_allocator(bool enabled) {
  KeelAllocator& keel = KeelAllocator::instance();
  compat::set_cuda_allocator(enabled ? keel : keel.native());
}

void use_pinned_pool(bool enabled) {
  PinnedAllocator& keel = PinnedAllocator::instance();
  compat::set_pinned_allocator(enabled ? keel : keel.native());
}

void add_ipc_counter(Address block, const IpcCounter& counter) {
  KeelAllocator::instance().ipc().add_counter(block, counter);
}

void open_shared_storage(c10::StorageImpl& storage, const std::string& handle, Range bytes,
                         const IpcCounter& counter) {
  CudaIpc::import_into(storage, handle, bytes, counter);
}

}  // namespace keel
