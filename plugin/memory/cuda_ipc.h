#pragma once

#include <memory>
#include <string>

#include "allocator/ipc/ipc_counter.h"
#include "plugin/compat/cuda_allocator.h"
#include "plugin/memory/device_allocators.h"

namespace keel {

/// Shares CUDA memory between processes. It ties the process's one BlockExporter and one
/// BlockImporter to its allocators, its forks and its exit. Both are made on first use, and never
/// destroyed.
class CudaIpc {
 public:
  explicit CudaIpc(DeviceAllocators& allocators) : allocators_(allocators) {}

  // As the producer.

  /// A handle of Keel's for a block on pages, or CUDA's own for one in a cudaMalloc segment.
  /// @throws c10::Error if no live block starts at `pointer`.
  caching::ShareableHandle export_block(void* pointer);
  /// BlockExporter describes these two.
  void add_counter(Address block, IpcCounter counter);
  void withdraw_closed(DeviceId device, Tag tag);

  // As the consumer of a handle of Keel's, under any allocator.

  /// The address of the handle's pages on `device`. Dropping it closes one tensor.
  static std::shared_ptr<void> import_pages(DeviceId device, const std::string& handle);
  /// Makes an empty CUDA storage own the `bytes` of those pages, and release `counter` at its end.
  static void import_into(c10::StorageImpl& storage, const std::string& handle, Range bytes,
                          IpcCounter counter);
  static void add_peer(DeviceId device, DeviceId peer);
  /// Unmaps what was closed during a capture, when the device could not be waited for.
  static void unmap_closed(DeviceId device);

 private:
  DeviceAllocators& allocators_;
};

}  // namespace keel
