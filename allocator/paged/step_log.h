#pragma once

#include <cstdint>
#include <vector>

#include "runtime/driver.h"

namespace keel {

/// One stream's latest allocations and frees of large blocks. Their number is the clock.
class StepLog {
 public:
  using Time = std::uint64_t;
  static constexpr std::size_t kCapacity = 1U << 16U;

  struct Event {
    Address block = 0;
    std::int64_t change = 0;  ///< In live bytes: negative for a free.
  };

  /// The time that the next event will have.
  Time now() const { return now_; }
  std::int64_t live_bytes() const { return live_bytes_; }
  /// For one of the last kCapacity events.
  const Event& at(Time time) const { return events_[time % kCapacity]; }

  void append(Event event) {
    if (now_ < kCapacity) [[unlikely]] {
      events_.push_back(event);
    } else {
      events_[now_ % kCapacity] = event;
    }
    ++now_;
    live_bytes_ += event.change;
  }

  /// How many of the last events, up to `period`, had the sizes of those one period earlier.
  Time repeated_events(Time period) const;
  /// The times of the allocations since `start` whose blocks are still live.
  std::vector<Time> live_since(Time start) const;
  /// Whether a block of about this size has just replaced one that was a little smaller, as in
  /// `cache = torch.cat([cache, token])`.
  bool is_growing(std::size_t size) const;

 private:
  std::vector<Event> events_;
  Time now_ = 0;
  std::int64_t live_bytes_ = 0;
};

}  // namespace keel
