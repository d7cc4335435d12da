#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "allocator/slow_path/blocking_calls.h"

namespace keel {

/// Gives unused memory back to the driver. The caller holds the device lock, which each method may
/// release meanwhile through BlockingCalls.
class CacheReleaser {
 public:
  CacheReleaser(DeviceState& state, BlockingCalls& blocking) : state_(state), blocking_(blocking) {}

  /// Releases the unused memory of the default pool and of private pools that have no user, or of
  /// `only` one. Waits for the GPU if there is any, and so does nothing during a capture.
  void empty_cache(std::optional<PoolId> only);
  /// The same with no wait, for the memory whose fence has passed.
  void release_cached(std::optional<PoolId> only = std::nullopt);
  /// Waits for the GPU, and releases at least the memory of the freed block at this address.
  void release_cached_at(Address address);
  /// Releases the unused memory of a private pool that is in use, if nothing counts on it.
  void release_if_unreferenced(Pool& pool);
  /// Whether a private pool that has no user still has unused memory.
  bool has_abandoned_memory() const;

 private:
  std::vector<std::shared_ptr<Pool>> pools_to_empty(std::optional<PoolId> only) const;
  void end_registration(PoolRegistry::Entry& entry);

  DeviceState& state_;
  BlockingCalls& blocking_;
};

}  // namespace keel
