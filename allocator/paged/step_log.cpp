#include "allocator/paged/step_log.h"

#include <algorithm>

#include "allocator/common/flat_map.h"

namespace keel {

StepLog::Time StepLog::repeated_events(Time period) const {
  const Time most = std::min(period, std::min<Time>(now_, kCapacity) - period);
  Time count = 0;
  while (count < most && at(now_ - 1 - count).change == at(now_ - 1 - count - period).change)
    ++count;
  return count;
}

std::vector<StepLog::Time> StepLog::live_since(Time start) const {
  FlatMap<bool> freed_later;
  std::vector<Time> live;
  for (Time time = now_; time-- > start;) {
    const auto [block, change] = at(time);
    if (change < 0) {
      freed_later[block] = true;
    } else if (!freed_later.take(block)) {
      live.push_back(time);
    }
  }
  return live;
}

bool StepLog::is_growing(std::size_t size) const {
  constexpr Time kLately = 32;
  constexpr std::int64_t kMaxGrowthShare = 32;
  const auto is_close = [=](std::int64_t smaller, std::int64_t larger) {
    return smaller <= larger && larger - smaller <= larger / kMaxGrowthShare;
  };
  for (Time time = now_ - std::min(now_, kLately); time + 1 < now_; ++time) {
    const std::int64_t made = at(time).change;
    const std::int64_t freed = -at(time + 1).change;
    if (0 < freed && freed < made && is_close(freed, made) &&
        is_close(made, static_cast<std::int64_t>(size)))
      return true;
  }
  return false;
}

}  // namespace keel
