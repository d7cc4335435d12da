// What code that also compiles without CUDA needs from Keel's CUDA allocators. A build without CUDA
// links no_cuda_memory.cpp.
#pragma once

#include <string>

#include "allocator/ipc/ipc_counter.h"
#include "runtime/driver.h"
#include "runtime/range.h"

namespace c10 {
struct StorageImpl;
}  // namespace c10

namespace keel {

// None of these four starts CUDA.

/// Why no GPU will be used, or null if one seems to be there.
const char* no_gpu_reason();
bool cuda_has_started();
/// Gives PyTorch Keel's CUDA allocator, or its own back.
void use_keel_allocator(bool enabled);
/// Gives PyTorch Keel's pinned allocator, or its own back.
void use_pinned_pool(bool enabled);

/// Tells the exporter which of PyTorch's reference counters belongs to a block that was shared.
void add_ipc_counter(Address block, const IpcCounter& counter);

/// Turns an empty CUDA storage into the `bytes` of the pages that a handle of Keel's names, as
/// `_new_shared_cuda` would.
///
/// This is for processes under another allocator than Keel's. PyTorch's would fetch the pages with
/// pidfd_getfd, which Docker and Yama deny by default.
void open_shared_storage(c10::StorageImpl& storage, const std::string& handle, Range bytes,
                         const IpcCounter& counter);

}  // namespace keel
