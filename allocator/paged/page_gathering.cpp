// How a PagedHeap finds pages for a block that none of its lane's free ranges can hold.
#include <algorithm>

#include "allocator/paged/paged_heap.h"

namespace keel {
namespace {

/// Smaller ranges are not worth looking through for room at the ends of pages.
constexpr std::size_t kRoomsPerPage = 64;

/// New pages in a row serve later blocks too, so they are preferred to aliases while what is held
/// stays within kSlack of the peak need. As aliases pile up that grows, by at most a fiftieth.
constexpr std::size_t kSlack = 32_MiB;
constexpr std::size_t kAliasesPerSlackPage = 32;
constexpr std::size_t kMostSlackShare = 50;
/// Aliases that end in other blocks' pages seldom serve twice. For a longer block, that costs more
/// than the part of a page that they save.
constexpr std::size_t kMostPagesJoined = 8;

}  // namespace

Address PagedHeap::adopt(std::size_t size, Lane& lane) {
  if (lane.is_private()) return 0;
  const Options options = find_options(size, lane);
  if (options.in_place && options.in_place->empty_slots == 0) {
    return allocate_in_place(*options.in_place, size, lane);
  }
  if (options.aliased && options.aliased->empty_slots == 0) {
    return allocate_aliased(*options.aliased, size, lane);
  }
  return 0;
}

Address PagedHeap::allocate(std::size_t size, Lane& lane, std::size_t allowance) {
  aliases_.keep_bounded();
  auto [in_place, aliased] = find_options(size, lane);
  const std::size_t most_pages = allowance / page_size_;
  const std::size_t aliases_saved = aliased ? aliased->empty_slots : 0;
  const auto is_cheap = [&](std::size_t new_pages) {
    return new_pages == 0 || (new_pages <= most_pages && may_hold(new_pages, aliases_saved));
  };
  const bool aliases_are_ready = aliased && aliased->empty_slots == 0;
  if (in_place && is_cheap(in_place->empty_slots) && !aliases_are_ready) {
    if (const Address block = allocate_in_place(*in_place, size, lane)) return block;
  }

  // From here on, pages count for more than mappings.
  const bool may_join = !lane.is_private() && size_class(size) == SizeClass::large &&
                        size < kMostPagesJoined * page_size_;
  if (may_join && (!aliased || !is_cheap(new_pages_for(*aliased)))) {
    const std::optional<Placement> joined = join_ends_of_pages(size);
    if (joined && (!aliased || new_pages_for(*joined) < new_pages_for(*aliased))) aliased = joined;
  }
  if (in_place && in_place->empty_slots <= most_pages &&
      (!aliased || in_place->empty_slots <= new_pages_for(*aliased))) {
    return allocate_in_place(*in_place, size, lane);
  }
  if (!aliased || new_pages_for(*aliased) > most_pages) return 0;
  return allocate_aliased(*aliased, size, lane);
}

/// New aliases for a block that starts in the largest free end of a partly used page, and ends in
/// the free start of another if one is large enough.
std::optional<Placement> PagedHeap::join_ends_of_pages(std::size_t size) const {
  Placement place;
  const auto head = std::ranges::max_element(page_survey_, {}, &Boundary::room_before);
  const std::size_t lead = std::min<std::size_t>(size, head->room_before);
  if (lead > 0) place.page_before = head - page_survey_.begin() - 1;
  const std::size_t rest = (size - lead) % page_size_;
  for (std::size_t page = 0, least = page_size_; rest > 0 && page < page_survey_.size(); ++page) {
    const std::size_t room = page_survey_[page].room_after;
    if (room < rest || room >= least) continue;
    least = room;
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

/// A private lane keeps to its own pages at their own addresses, where its graphs expect them.
PagedHeap::Options PagedHeap::find_options(std::size_t size, const Lane& lane) {
  peak_need_ = std::max(peak_need_, statistics_.active_bytes.current() + size);
  find_spares(lane);
  // A program with one stream has no fence to ask about, and makes no event call.
  if (awaiting_count_ > 0) {
    fences_.advance();
    find_spares(lane);
  }
  survey_pages(size, lane);
  Options options;
  options.in_place = place_block(
      page_survey_,
      {.size = size, .page_size = page_size_, .headroom = lane.is_private() ? pages_on_card_ : 0});
  // Any one spare page would hold a smaller block in place.
  const bool solved = options.in_place && options.in_place->empty_slots == 0;
  if (solved || lane.is_private() || size <= page_size_) return options;

  survey_aliases(size);
  options.aliased = place_block(
      alias_survey_, {.size = size, .page_size = page_size_, .spare_pages = spare_count_});
  return options;
}

void PagedHeap::find_spares(const Lane& lane) {
  const StreamFences::Horizon horizon = fences_.horizon(lane.stream);
  const std::span<const Page> pages = table_.pages();
  is_spare_.assign(pages.size(), 0);
  spare_count_ = awaiting_count_ = 0;
  for (std::size_t slot = 0; slot < pages.size(); ++slot) {
    const Page& page = pages[slot];
    if (!page.is_idle()) continue;
    if (page.lane != &lane && (lane.is_private() || page.lane->is_private())) continue;
    is_spare_[slot] = horizon.admits(page.fence()) ? 1 : 0;
    ++(is_spare_[slot] != 0 ? spare_count_ : awaiting_count_);
  }
}

void PagedHeap::survey_pages(std::size_t size, const Lane& lane) {
  const std::size_t slots = table_.pages().size() + divide_up(size, page_size_);
  page_survey_.resize(std::min(table_.zone().capacity(), slots) + 1);
  Boundary next = page_survey_[0] = {};
  for (std::uint32_t after = 1; after < page_survey_.size(); ++after) {
    if (table_.is_empty(after - 1)) {
      ++next.empty_slots;
    } else if (is_spare_[after - 1] == 0) {
      next.earliest_start = after;
    }
    page_survey_[after] = next;
  }
  for (const Range& range : lane.ranges.at_least(page_size_ / kRoomsPerPage)) {
    const std::size_t first = divide_up(range.start, page_size_);
    if (first * page_size_ > range.end()) continue;
    page_survey_[first].room_before = static_cast<std::uint32_t>(first * page_size_ - range.start);
    page_survey_[range.end() / page_size_].room_after = range.end() % page_size_;
  }
}

void PagedHeap::survey_aliases(std::size_t size) {
  const std::size_t slots = aliases_.aliases().size() + divide_up(size, page_size_);
  alias_survey_.resize(std::min(aliases_.zone().capacity(), slots) + 1);
  std::vector<std::uint32_t> last_seen(table_.pages().size());
  Boundary next = alias_survey_[0] = {};
  for (std::uint32_t after = 1; after < alias_survey_.size(); ++after) {
    next.room_before = 0;
    if (aliases_.is_empty(after - 1)) {
      ++next.empty_slots;
    } else if (const std::size_t page = aliases_.aliases()[after - 1].page; is_spare_[page] != 0) {
      next.earliest_start = std::max(next.earliest_start, std::exchange(last_seen[page], after));
    } else {
      next.earliest_start = after;
      next.room_before = page_survey_[page + 1].room_before;
      alias_survey_[after - 1].room_after = page_survey_[page].room_after;
    }
    alias_survey_[after] = next;
  }
}

/// Where overlapping streams hold far more than the peak anyway, the pages that await them are left
/// out of the account. They have a bound of their own.
bool PagedHeap::may_hold(std::size_t new_pages, std::size_t aliases_saved) const {
  const std::size_t awaiting = awaiting_count_ * page_size_;
  const bool streams_overlap = statistics_.reserved_bytes.current() > peak_need_ + peak_need_ / 4;
  const std::size_t held = statistics_.reserved_bytes.current() - (streams_overlap ? awaiting : 0);
  const std::size_t earned = (aliases_.count() + aliases_saved) / kAliasesPerSlackPage * page_size_;
  return held + new_pages * page_size_ <=
         peak_need_ + kSlack + std::min(earned, peak_need_ / kMostSlackShare);
}

Address PagedHeap::allocate_in_place(const Placement& place, std::size_t size, Lane& lane) {
  std::vector<std::size_t> empty;
  std::vector<std::size_t> idle;
  for (std::size_t slot = place.first_slot; slot < place.first_slot + place.slot_count; ++slot) {
    (table_.is_empty(slot) ? empty : idle).push_back(slot);
  }
  if (!table_.create(empty, lane)) return 0;
  table_.hand_over(std::move(idle), lane);
  const Range block{table_.zone().base() + place.offset, size};
  claim(block);
  return block.start;
}

Address PagedHeap::allocate_aliased(const Placement& place, std::size_t size, Lane& lane) {
  std::vector<std::size_t> empty;
  std::vector<std::size_t> taken;
  for (std::size_t slot = place.first_slot; slot < place.first_slot + place.slot_count; ++slot) {
    if (aliases_.is_empty(slot)) {
      empty.push_back(slot);
    } else {
      is_spare_[taken.emplace_back(aliases_.aliases()[slot].page)] = 0;
    }
  }
  std::vector<std::size_t> to_map = spares_in_short_runs();
  to_map.resize(std::min(to_map.size(), empty.size()));
  std::vector<std::size_t> created;
  for (std::size_t slot = 0; to_map.size() < empty.size(); ++slot) {
    if (table_.is_empty(slot)) to_map.push_back(created.emplace_back(slot));
  }
  taken.insert(taken.end(), to_map.begin(), to_map.end());
  if (place.page_before) {
    empty.insert(empty.begin(), place.first_slot - 1);
    to_map.insert(to_map.begin(), *place.page_before);
  }
  if (place.page_after) {
    empty.push_back(place.first_slot + place.slot_count);
    to_map.push_back(*place.page_after);
  }
  if (!table_.create(created, lane)) return 0;
  const auto undo = [&] {
    for (const std::size_t slot : created) table_.release(slot);
  };
  bool mapped = false;
  try {
    mapped = aliases_.map(empty, to_map);
  } catch (...) {
    undo();
    throw;
  }
  if (!mapped) {
    undo();
    return 0;
  }

  table_.hand_over(std::move(taken), lane);
  const Range block{aliases_.zone().base() + place.offset, size};
  aliases_.add_block(block);
  for (const Range& piece : aliases_.pieces(block)) {
    const Range addresses{table_.zone().base() + piece.start, piece.size};
    claim(addresses);
    table_.note(History::Action::pages_unmapped, addresses, lane);
  }
  table_.note(History::Action::pages_mapped, block, lane);
  return block.start;
}

/// Shortest runs first, since long ones serve large blocks in place.
std::vector<std::size_t> PagedHeap::spares_in_short_runs() const {
  std::vector<std::size_t> slots;
  for (std::size_t slot = 0; slot < is_spare_.size(); ++slot) {
    if (is_spare_[slot] != 0) slots.push_back(slot);
  }
  std::vector<Range> runs = to_runs(slots);
  std::ranges::stable_sort(runs, {}, &Range::size);
  slots.clear();
  for (const Range& run : runs) {
    for (std::size_t slot = run.start; slot < run.end(); ++slot) slots.push_back(slot);
  }
  return slots;
}

}  // namespace keel
