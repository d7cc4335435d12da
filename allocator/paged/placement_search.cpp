#include "allocator/paged/placement_search.h"

#include <algorithm>
#include <utility>

namespace keel {
namespace {

/// Smaller ranges are not worth looking through for room at the ends of pages.
constexpr std::size_t kRoomsPerPage = 64;

}  // namespace

void PlacementSearch::find_reusable_pages(const Arena& arena,
                                          const StreamFences::Completed& completed) {
  const std::span<const PageTable::Page> pages = table_.pages();
  is_reusable_.assign(pages.size(), 0);
  reusable_count_ = pending_count_ = 0;
  latest_pending_ = 0;
  for (std::size_t slot = 0; slot < pages.size(); ++slot) {
    const PageTable::Page& page = pages[slot];
    if (!page.is_idle()) continue;
    if (arena.is_private() ? page.arena != &arena : !page.is_transferable()) continue;
    is_reusable_[slot] = completed.admits(page.fence()) ? 1 : 0;
    ++(is_reusable_[slot] != 0 ? reusable_count_ : pending_count_);
    if (is_reusable_[slot] == 0) latest_pending_ = std::max(latest_pending_, page.last_use);
  }
}

void PlacementSearch::add_host_pages(std::size_t count, const StreamFences::Completed& completed) {
  const std::span<const PageTable::Page> pages = table_.pages();
  for (std::size_t slot = 0; slot < pages.size() && reusable_count_ < count; ++slot) {
    const PageTable::Page& page = pages[slot];
    if (!page.is_spare() || page.residency != Residency::host || !completed.admits(page.fence()))
      continue;
    is_reusable_[slot] = 1;
    ++reusable_count_;
  }
}

std::optional<Placement> PlacementSearch::in_place(std::size_t size, const Arena& arena,
                                                   std::size_t headroom) {
  const std::size_t slots = table_.pages().size() + divide_up(size, page_size_);
  page_boundaries_.resize(std::min(table_.zone().capacity(), slots) + 1);
  Boundary next = page_boundaries_[0] = {};
  for (std::uint32_t after = 1; after < page_boundaries_.size(); ++after) {
    if (table_.is_empty(after - 1)) {
      ++next.empty_slots;
    } else if (is_reusable_[after - 1] == 0) {
      next.earliest_start = after;
    }
    page_boundaries_[after] = next;
  }
  for (const Range& range : arena.ranges.at_least(page_size_ / kRoomsPerPage)) {
    const std::size_t first = divide_up(range.start, page_size_);
    if (first * page_size_ > range.end()) continue;
    page_boundaries_[first].room_before =
        static_cast<std::uint32_t>(first * page_size_ - range.start);
    page_boundaries_[range.end() / page_size_].room_after = range.end() % page_size_;
  }
  return place_block(page_boundaries_,
                     {.size = size, .page_size = page_size_, .headroom = headroom});
}

std::optional<Placement> PlacementSearch::among_aliases(std::size_t size) {
  const std::size_t slots = aliases_.aliases().size() + divide_up(size, page_size_);
  alias_boundaries_.resize(std::min(aliases_.zone().capacity(), slots) + 1);
  std::vector<std::uint32_t> last_seen(table_.pages().size());
  Boundary next = alias_boundaries_[0] = {};
  for (std::uint32_t after = 1; after < alias_boundaries_.size(); ++after) {
    next.room_before = 0;
    if (aliases_.is_empty(after - 1)) {
      ++next.empty_slots;
    } else if (const std::size_t page = aliases_.aliases()[after - 1].page;
               is_reusable_[page] != 0) {
      next.earliest_start = std::max(next.earliest_start, std::exchange(last_seen[page], after));
    } else {
      next.earliest_start = after;
      next.room_before = page_boundaries_[page + 1].room_before;
      alias_boundaries_[after - 1].room_after = page_boundaries_[page].room_after;
    }
    alias_boundaries_[after] = next;
  }
  return place_block(alias_boundaries_,
                     {.size = size, .page_size = page_size_, .reusable_pages = reusable_count_});
}

std::optional<Placement> PlacementSearch::joining_ends(std::size_t size) const {
  Placement place;
  const auto head = std::ranges::max_element(page_boundaries_, {}, &Boundary::room_before);
  const std::size_t lead = std::min<std::size_t>(size, head->room_before);
  if (lead > 0) place.page_before = head - page_boundaries_.begin() - 1;
  const std::size_t rest = (size - lead) % page_size_;
  for (std::size_t page = 0, min_room = page_size_; rest > 0 && page < page_boundaries_.size();
       ++page) {
    const std::size_t room = page_boundaries_[page].room_after;
    if (room < rest || room >= min_room) continue;
    min_room = room;
    place.page_after = page;
  }
  place.slot_count = (size - lead) / page_size_ + (rest > 0 && !place.page_after ? 1 : 0);
  place.empty_slots = place.slot_count;
  const std::optional<std::size_t> gap = aliases_.find_gap(place.slot_count + 2);
  if (!gap) return std::nullopt;
  place.first_slot = *gap + 1;
  place.offset = place.first_slot * page_size_ - lead;
  return place;
}

Placement PlacementSearch::with_room_to_grow(Placement aliased, std::size_t size) const {
  const Range slots{aliased.first_slot * page_size_, aliased.slot_count * page_size_};
  if (aliased.empty_slots < aliased.slot_count || !slots.contains({aliased.offset, size}))
    return aliased;
  const std::size_t room = aliased.slot_count / 2 + 2;
  if (const std::optional<std::size_t> gap = aliases_.find_gap(aliased.slot_count + 2 * room)) {
    aliased.first_slot = *gap + room;
    aliased.offset = aliased.first_slot * page_size_;
  }
  return aliased;
}

/// Shortest runs first, since long ones serve large blocks in place.
std::vector<std::size_t> PlacementSearch::take_reusable_pages(std::span<const std::size_t> except,
                                                              std::size_t max_count) {
  for (const std::size_t slot : except) is_reusable_[slot] = 0;
  std::vector<std::size_t> slots;
  for (std::size_t slot = 0; slot < is_reusable_.size(); ++slot) {
    if (is_reusable_[slot] != 0) slots.push_back(slot);
  }
  std::vector<Range> runs = to_runs(slots);
  std::ranges::stable_sort(runs, {}, &Range::size);
  slots.clear();
  for (const Range& run : runs) {
    for (std::size_t slot = run.start; slot < run.end(); ++slot) slots.push_back(slot);
  }
  slots.resize(std::min(slots.size(), max_count));
  return slots;
}

}  // namespace keel
