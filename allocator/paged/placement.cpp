#include "allocator/paged/placement.h"

#include <algorithm>
#include <tuple>
#include <vector>

namespace keel {

std::optional<Placement> place_block(std::span<const SlotSurvey> slots, std::size_t page_size,
                                     std::size_t size, std::size_t spare_pages) {
  // With these, any run of slots is judged in constant time.
  struct Prefix {
    std::size_t empty_slots = 0;
    std::size_t earliest_start = 0;
  };
  std::vector<Prefix> before(slots.size() + 1);
  for (std::size_t i = 0; i < slots.size(); ++i) {
    const SlotSurvey& slot = slots[i];
    const bool blocked = slot.state == SlotSurvey::State::blocked;
    before[i + 1] = {before[i].empty_slots + (slot.state == SlotSurvey::State::empty ? 1 : 0),
                     std::max(before[i].earliest_start, blocked ? i + 1 : slot.earliest_start)};
  }

  std::optional<Placement> best;
  std::tuple<std::size_t, std::size_t, std::size_t> best_cost;
  for (std::size_t first = 0; first < slots.size(); ++first) {
    if (slots[first].state == SlotSurvey::State::blocked) continue;
    const std::size_t lead = first == 0 ? 0 : std::min(size, slots[first - 1].back_room);
    const std::size_t overhang = (size - lead) % page_size;
    std::size_t end = first + (size - lead) / page_size;
    if (overhang > (end < slots.size() ? slots[end].front_room : 0)) ++end;
    if (end > slots.size() || before[end].earliest_start > first) continue;

    const std::size_t count = end - first;
    const std::tuple cost(count - std::min(count, spare_pages),
                          before[end].empty_slots - before[first].empty_slots, count);
    if (!best || cost < best_cost) {
      best = {first * page_size - lead, first, count};
      best_cost = cost;
    }
  }
  return best;
}

}  // namespace keel
