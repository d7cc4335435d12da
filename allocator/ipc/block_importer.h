#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "runtime/descriptor_socket.h"
#include "runtime/driver.h"

namespace keel {

/// The consumer's side of CUDA IPC: maps each handle's pages once for a device, however many
/// tensors lie on them, and tells the producer what is open. Any thread may call it.
class BlockImporter {
 public:
  /// Waits for all of a device's work, unless that would break a capture. Says whether it did.
  using Synchronize = std::function<bool(DeviceId)>;

  BlockImporter(Driver& driver, CloseOnFork& close_on_fork, Synchronize synchronize);
  ~BlockImporter();

  /// Opens one tensor, and returns the address of the handle's first page.
  Address open(DeviceId device, const std::string& handle);
  /// Closing a handle's last tensor waits for the device and its peers, and unmaps the pages.
  void close(DeviceId device, const std::string& handle);
  /// Unmaps what was closed during a capture, when the device could not be waited for.
  void unmap_closed(DeviceId device);
  /// Lets kernels on `peer` use the device's imports, present and future.
  void add_peer(DeviceId device, DeviceId peer);

 private:
  class Mapping;
  struct Imports {
    std::map<std::string, std::unique_ptr<Mapping>> open;  ///< By handle.
    std::vector<std::unique_ptr<Mapping>> closed;
    std::set<DeviceId> peers;
  };

  std::unique_ptr<Mapping> map(DeviceId device, const std::string& handle);
  std::shared_ptr<NoticeSender> connection_to(const std::string& socket);

  Driver& driver_;
  CloseOnFork& close_on_fork_;
  const Synchronize synchronize_;
  std::mutex mutex_;
  std::map<DeviceId, Imports> imports_;
  /// One for each producer, while any of its pages are mapped.
  std::map<std::string, std::weak_ptr<NoticeSender>> connections_;
};

}  // namespace keel
