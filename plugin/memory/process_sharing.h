#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "allocator/shared_blocks.h"
#include "plugin/memory/device_allocators.h"

namespace keel {

/// The pages that this process lends to others, and those that it has opened of theirs.
class ProcessSharing {
 public:
  explicit ProcessSharing(DeviceAllocators& allocators) : allocators_(allocators) {}

  std::string handle_for(Location block, const Backing& backing);
  /// The address of the pages on `device`. Dropping it waits for the card, and unmaps them.
  std::shared_ptr<void> open(DeviceId device, const std::string& handle);
  void add_peer(DeviceId device, DeviceId peer);
  /// Unmaps what was dropped during a capture, when the card could not be waited for.
  void close_dropped(DeviceId device);

 private:
  struct Imports {
    std::map<Address, std::unique_ptr<ImportedPages>> open;
    std::vector<std::unique_ptr<ImportedPages>> dropped;
    std::set<DeviceId> peers;
  };

  void drop(DeviceId device, Address start) noexcept;

  DeviceAllocators& allocators_;
  std::mutex mutex_;
  std::map<DeviceId, Imports> imports_;
};

}  // namespace keel
