#include "plugin/memory/cuda_memory.h"
#include "runtime/errors.h"

namespace keel {

const char* no_gpu_reason() { return "Keel was built without CUDA"; }

bool cuda_has_started() { return false; }

void use_keel_allocator(bool /*enabled*/) {}

void use_pinned_pool(bool /*enabled*/) {}

void add_ipc_counter(Address /*block*/, const IpcCounter& /*counter*/) {}

void open_shared_storage(c10::StorageImpl& /*storage*/, const std::string& /*handle*/,
                         Range /*bytes*/, const IpcCounter& /*counter*/) {
  throw Error("Keel was built without CUDA, so it cannot open a shared CUDA tensor.");
}

}  // namespace keel
