#pragma once

#include <c10/core/StorageImpl.h>

#include <string>

#include "allocator/ipc/ipc_counter.h"
#include "runtime/range.h"

namespace keel {

/// Turns an empty CUDA storage into the `bytes` of the pages that a handle of Keel's names, as
/// `_new_shared_cuda` would (torch/csrc/StorageSharing.cpp).
///
/// This is for processes under another allocator than Keel's. PyTorch's would fetch the pages with
/// pidfd_getfd, which Docker and Yama deny by default.
void open_shared_storage(c10::StorageImpl& storage, const std::string& handle, Range bytes,
                         IpcCounter counter);

}  // namespace keel
