#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "allocator/pinned_segments.h"
#include "runtime/event_manager.h"

namespace keel {

/// Page-locked host memory, for all devices. Any thread may call it.
///
/// The host writes to a block as soon as it has it. So a freed block is reused only when the work
/// on its recorded streams has finished, and every graph that captured a use of it is gone. No
/// driver call or hook is made under the lock.
class PinnedPool {
 public:
  /// What it needs from the layers above.
  struct Hooks {
    /// A device's manager, which must outlive the pool.
    std::function<EventManager&(DeviceId)> events;
    /// Calls `action` and keeps a capture from starting on the device meanwhile, or says that one
    /// may be under way.
    std::function<bool(DeviceId, const std::function<void()>& action)> unless_capturing;
  };

  /// The time spent in one kind of driver call.
  struct Times {
    std::chrono::microseconds total{}, longest{}, shortest{};
    std::int64_t count = 0;

    void add(std::chrono::nanoseconds time);
  };
  struct Figures {
    Statistics memory;
    Times allocating, freeing;
  };

  /// After it has grown, unused segments go back while it holds more than this much beyond one and
  /// a half times its peak. Otherwise batches that keep growing would leave a segment of each size.
  static constexpr std::size_t kSlack = 64_MiB;

  PinnedPool(Driver& driver, Hooks hooks) : driver_(driver), hooks_(std::move(hooks)) {}
  /// Waits for the copies. Its blocks must have been freed, and their graphs destroyed.
  ~PinnedPool() {
    captured_.clear();
    release_cached();
  }

  /// Size 0 gives address 0. A new segment is made in the context of `device()`. Throws
  /// OutOfMemory.
  Address allocate(std::size_t size, const std::function<DeviceId()>& device);
  /// False if no live block starts here. Never waits.
  bool free(Address block);
  /// Notes that `stream` uses the block that this address lies in. False if there is none.
  bool record_stream(Address inside, Stream stream);

  /// Takes back the freed blocks whose work has finished. Never waits.
  void catch_up();
  /// Waits for the copies of freed blocks, and gives back the unused segments, or just that of one
  /// address. That waits for the card, and so is left undone during a capture.
  void release_cached(std::optional<Address> only = std::nullopt);

  Figures figures() const;
  void reset_peaks();
  void reset_totals();

 private:
  /// The block's bytes are reused when the last of these has been dropped, outside the lock.
  using Tenure = EventManager::Owner;
  struct Block {
    std::size_t requested = 0;
    Tenure tenure;
    std::vector<Stream> streams;
  };
  struct Use {
    Stream stream;
    Tenure tenure;
  };

  Address reuse(std::size_t requested);
  Address grow(std::size_t requested, DeviceId device);
  Address place(std::size_t requested);
  void release_after(Use use);
  void wait_for_copies();
  std::set<DeviceId> devices() const;
  bool holds_too_much() const;
  void release_unused(const std::function<bool(const PinnedSegments::Segment&)>& wanted);

  Driver& driver_;
  const Hooks hooks_;
  mutable std::mutex mutex_;
  Figures figures_;
  PinnedSegments segments_{figures_.memory};
  std::size_t peak_need_ = 0;
  std::map<Address, Block> live_;
  std::vector<Use> postponed_;  ///< Those that could not be marked at the free.
  std::vector<Tenure> captured_;
  std::set<DeviceId> devices_;  ///< Those whose managers may hold something of the pool's.
};

}  // namespace keel
