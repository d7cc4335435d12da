#pragma once

#include "allocator/ipc/ipc_handle.h"
#include "runtime/driver.h"

namespace keel {

/// Another process's pages, mapped side by side for one device.
class ImportedPages {
 public:
  /// Fetches them from the producer's socket. If it throws, nothing stays mapped.
  ImportedPages(Driver& driver, DeviceId device, const IpcHandle& handle);
  ImportedPages(const ImportedPages&) = delete;
  ImportedPages& operator=(const ImportedPages&) = delete;
  /// No work that uses them may be queued.
  ~ImportedPages() { unmap(); }

  Address start() const { return start_; }
  void add_peer(DeviceId peer);

 private:
  void map_next(const Descriptor& page);
  void unmap();

  Driver& driver_;
  const DeviceId device_;
  const std::size_t page_size_;
  const std::size_t page_count_;
  const Address start_;
  std::size_t mapped_ = 0;
};

}  // namespace keel
