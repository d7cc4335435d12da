#include "allocator/paged/placement.h"

#include <algorithm>
#include <tuple>

namespace keel {

std::optional<Placement> place_block(std::span<const Boundary> boundaries,
                                     const PlacementRequest& request) {
  const auto [size, page_size, reusable_pages, headroom] = request;
  const std::size_t last = boundaries.size() - 1;
  const std::size_t whole_pages = size / page_size;

  std::optional<Placement> best;
  std::tuple<std::size_t, std::size_t, bool, std::size_t> best_cost;
  for (std::size_t first = 0; first < last; ++first) {
    const std::size_t lead = std::min<std::size_t>(size, boundaries[first].room_before);
    std::size_t end = first + (lead == 0 ? whole_pages : (size - lead) / page_size);
    if (end > last || boundaries[end].earliest_start > first) continue;
    if (size - lead - (end - first) * page_size > boundaries[end].room_after) ++end;
    if (end > last || boundaries[end].earliest_start > first) continue;

    const std::size_t count = end - first;
    const std::size_t empty = boundaries[end].empty_slots - boundaries[first].empty_slots;
    const bool lacks_headroom = boundaries[std::min(end + headroom, last)].earliest_start > first;
    const std::tuple cost(count - std::min(count, reusable_pages), empty, lacks_headroom, count);
    if (!best || cost < best_cost) {
      best = {first * page_size - lead, first, count, empty, {}, {}};
      best_cost = cost;
    }
  }
  return best;
}

}  // namespace keel
