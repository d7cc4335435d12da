#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "allocator/pool.h"
#include "allocator/statistics.h"
#include "allocator/stream_fences.h"
#include "runtime/event_manager.h"

namespace keel {

/// One device's allocator: all that is the same for every strategy. Any thread may call it.
///
/// It keeps the live blocks and the statistics, holds back freed blocks for their recorded streams,
/// and tries everything before it reports a full card. It never waits for the card, polls events or
/// calls a hook while it holds its lock.
class CardAllocator {
 public:
  /// Ways for the layers above to give memory back. They may call `free`.
  struct Hooks {
    /// Called before the pool is asked to do more than reuse. It should be cheap.
    std::function<void()> on_miss;
    /// Called when waiting for the card did not make room.
    std::function<void()> reclaim;
  };

  CardAllocator(Driver& driver, DeviceId device, EventManager& events,
                const Pool::Factory& make_pool, Hooks hooks = {});
  /// Waits for the card, and gives everything back.
  ~CardAllocator();

  /// Size 0 gives address 0. Throws OutOfMemory, and is as usable afterwards as before.
  Address allocate(std::size_t size, Stream stream);
  /// The size that the block was rounded to, or nothing if it is not a live block of this device.
  std::optional<std::size_t> free(Address block);
  /// When the block is freed, keeps it from reuse until the work then queued on `stream` has
  /// finished. `events` is the manager of that stream's device. Ignores what is not a live block.
  void record_stream(Address block, Stream stream, EventManager& events);

  /// Lets kernels on `peer` use every block, present and future.
  void add_peer(DeviceId peer);

  /// Gives all unused memory to the driver. Waits for the card if there is any.
  void empty_cache();

  /// The most that is ever held from the driver: at first, the whole card.
  std::size_t limit() const;
  void set_limit(std::size_t bytes);
  /// About the largest block that could be allocated now.
  std::size_t largest_available() const;

  Statistics statistics() const;
  void reset_peaks();
  void reset_totals();

 private:
  struct Use {
    Stream stream;
    EventManager* events = nullptr;
  };
  struct LiveBlock {
    std::size_t requested = 0;
    StreamId stream{};
    std::vector<Use> uses;

    std::size_t size() const { return round_up(requested, kAlignment); }
  };

  std::optional<Address> allocate_after_miss(std::size_t requested, Stream stream);
  std::optional<Address> try_pool(std::size_t requested, Stream stream);
  Address admit(Address block, std::size_t requested, StreamId stream);
  void give_to_pool(Address block, std::size_t size, StreamId stream);
  void release_after_uses(Address address, const LiveBlock& block);
  void release_parked();
  void wait_for_card();
  bool any_block_waits() const;
  std::size_t allowance() const;
  [[noreturn]] void throw_out_of_memory(std::size_t requested);

  Driver& driver_;
  const DeviceId device_;
  EventManager& events_;
  const Hooks hooks_;

  mutable std::mutex mutex_;
  std::size_t limit_;
  Statistics statistics_;
  StreamFences fences_;
  std::unique_ptr<Pool> pool_;
  std::unordered_map<Address, LiveBlock> live_;
  /// Freed blocks with a recorded stream that was capturing, and so could not be marked yet.
  std::unordered_map<Address, LiveBlock> parked_;
  /// This device and those whose streams its blocks were recorded on, with their managers.
  std::map<DeviceId, EventManager*> using_devices_;
};

}  // namespace keel
