#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>

#include "allocator/device/device_monitor.h"
#include "allocator/device/mem_pools.h"
#include "allocator/sleep/sleep_controller.h"
#include "allocator/slow_path/slow_path.h"

namespace keel {

/// One device's allocator, under any strategy. Any thread may call it and its parts.
///
/// It takes the device lock and serves cache hits itself. Everything else goes to SlowPath. Nothing
/// waits for the GPU under that lock.
class DeviceAllocator {
 public:
  /// `events` is the device's event manager, and must outlive this.
  DeviceAllocator(Driver& driver, DeviceId device, EventManager& events, Policy policy,
                  AllocatorHooks hooks = {});
  /// Waits for the GPU, and releases everything.
  ~DeviceAllocator();

  MemPools& mem_pools() { return mem_pools_; }
  SleepController& sleep_controller() { return sleep_controller_; }
  DeviceMonitor& monitor() { return monitor_; }

  // Blocks.

  /// Size 0 gives address 0.
  /// @throws OutOfMemory, and is as usable afterwards as before.
  Address allocate(std::size_t size, Stream stream, Tag tag = Tag::none);
  /// Allocates exactly these addresses, from the pool that `allocate` would use.
  /// @throws InvalidArgument unless they are free memory that `stream` has there.
  void allocate_at(Range block, Stream stream, Tag tag = Tag::none);
  /// The size of the block that a request gets.
  std::size_t rounded(std::size_t size) const { return state_.blocks.rounded(size); }
  /// Returns the block's rounded size, or 0 if it is not a live block of this device.
  std::size_t free(Address block);
  /// When the block is freed, keeps it from reuse until the work then queued on `stream` has
  /// finished. `events` is the manager of that stream's device, and must outlive this. Ignores what
  /// is not a live block.
  void record_stream(Address block, Stream stream, EventManager& events);
  /// Notes that a stream is permanent, though later calls may not know it.
  void add_stream(Stream stream);

  // Other devices and processes.

  /// Lets kernels on `peer` use every block, present and future.
  void add_peer(DeviceId peer);
  /// Nothing if it is not a live block of this device.
  std::optional<Backing> backing(Address block);
  /// Returns what `make` gave the first time that this live block was shared. That is dropped at
  /// the free.
  /// @throws InvalidArgument if the block is asleep or spilled.
  std::shared_ptr<void> share(Address block, const std::function<std::shared_ptr<void>()>& make);
  /// Drops that early, for each of the tag's blocks that `is_closed` accepts, so that it may sleep.
  void unshare(Tag tag, const std::function<bool(Address)>& is_closed);

  // Calls that concern the whole device, and so do nothing during a capture.

  /// Both are as in CacheReleaser.
  void empty_cache(std::optional<PoolId> only = std::nullopt);
  void release_cached_at(Address address);
  /// Waits for the GPU, and says whether it did.
  [[nodiscard]] bool synchronize();
  /// Calls `action` while no capture can start, and says whether it did. It yields to a capture
  /// that is waiting to start, which overlapping calls could otherwise put off for ever.
  bool unless_capturing(const std::function<void()>& action);

  // Options.

  /// With caching off, each block outside a private pool is a segment that is released at its free.
  /// A policy that does not cache stays so.
  void set_caching(bool enabled);
  /// Whether new blocks lie in cudaMalloc segments, under a policy that would give them pages.
  void set_use_segments(bool enabled);
  /// As in RecordedFrees.
  void set_reuse_in_captures(bool enabled);
  /// The most that is ever reserved: at first, all of the GPU's memory.
  std::size_t limit() const;
  void set_limit(std::size_t bytes);

 private:
  DeviceState state_;
  BlockingCalls blocking_;
  CacheReleaser releaser_{state_, blocking_};
  SlowPath slow_path_{state_, blocking_, releaser_};
  MemPools mem_pools_{state_, blocking_};
  SleepController sleep_controller_{state_, blocking_, releaser_};
  DeviceMonitor monitor_{state_, blocking_};
};

}  // namespace keel
