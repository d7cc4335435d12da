#pragma once

#include <memory>
#include <string>

#include "allocator/ipc/ipc_counter.h"
#include "plugin/memory/device_allocators.h"

namespace keel {

/// Ties the process's one BlockExporter and one BlockImporter to its allocators, its forks and its
/// exit. They are made on first use, and never destroyed.
class ProcessSharing {
 public:
  explicit ProcessSharing(DeviceAllocators& allocators) : allocators_(allocators) {}

  // As the producer. BlockExporter describes these.

  std::string share(Location block);
  void add_counter(Address block, IpcCounter counter);
  void withdraw_closed(DeviceId device, Tag tag);

  // As the consumer, under any allocator.

  /// The address of the handle's pages on `device`. Dropping it closes one tensor.
  static std::shared_ptr<void> open(DeviceId device, const std::string& handle);
  static void add_peer(DeviceId device, DeviceId peer);
  /// Unmaps what was dropped during a capture, when the device could not be waited for.
  static void close_dropped(DeviceId device);

 private:
  DeviceAllocators& allocators_;
};

}  // namespace keel
