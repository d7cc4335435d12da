// How a PagedHeap finds pages for a block that none of its lane's free ranges can hold.
#include <algorithm>

#include "allocator/common/or_undo.h"
#include "allocator/paged/paged_heap.h"

namespace keel {
namespace {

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
    return allocate_in_place(*options.in_place, size, lane, /*allowance=*/0);
  }
  if (options.aliased && options.aliased->empty_slots == 0) {
    return allocate_aliased(*options.aliased, size, lane, /*allowance=*/0);
  }
  return 0;
}

Address PagedHeap::allocate(std::size_t size, Lane& lane, std::size_t allowance) {
  aliases_.keep_bounded();
  auto [in_place, aliased] = find_options(size, lane);
  if (lane.spills) return in_place ? allocate_in_place(*in_place, size, lane, allowance) : 0;
  const std::size_t most_pages = allowance / page_size_;
  const std::size_t aliases_saved = aliased ? aliased->empty_slots : 0;
  const auto is_cheap = [&](std::size_t new_pages) {
    return new_pages == 0 || (new_pages <= most_pages && may_hold(size, new_pages, aliases_saved));
  };
  const bool aliases_are_ready = aliased && aliased->empty_slots == 0;
  if (in_place && is_cheap(in_place->empty_slots) && !aliases_are_ready) {
    if (const Address block = allocate_in_place(*in_place, size, lane, allowance)) return block;
  }

  // From here on, pages count for more than mappings.
  const bool may_join = !lane.is_private() && size_class(size) == SizeClass::large &&
                        size < kMostPagesJoined * page_size_;
  if (may_join && (!aliased || !is_cheap(survey_.new_pages_for(*aliased)))) {
    const std::optional<Placement> joined = survey_.joining_ends(size);
    if (joined && (!aliased || survey_.new_pages_for(*joined) < survey_.new_pages_for(*aliased)))
      aliased = joined;
  }
  if (in_place && in_place->empty_slots <= most_pages &&
      (!aliased || in_place->empty_slots <= survey_.new_pages_for(*aliased))) {
    return allocate_in_place(*in_place, size, lane, allowance);
  }
  if (!aliased || survey_.new_pages_for(*aliased) > most_pages) return 0;
  return allocate_aliased(*aliased, size, lane, allowance);
}

PagedHeap::Options PagedHeap::find_options(std::size_t size, const Lane& lane) {
  survey_.find_spares(lane, fences_.horizon(lane.stream));
  // A program with one stream has no fence to ask about, and makes no event call.
  if (survey_.awaiting_count() > 0) {
    fences_.advance(survey_.latest_awaited());
    survey_.find_spares(lane, fences_.horizon(lane.stream));
  }
  // A private lane keeps its pages at their own addresses, where its graphs expect them.
  if (lane.is_private()) return {survey_.in_place(size, lane, pages_on_gpu_), std::nullopt};
  const std::optional<Placement> in_place = survey_.in_place(size, lane, /*headroom=*/0);
  // Any one spare page would hold a smaller block in place.
  // A lane that spills is tried when the idle pages have just been given back.
  if (size <= page_size_ || lane.spills || (in_place && in_place->empty_slots == 0))
    return {in_place, std::nullopt};
  return {in_place, survey_.among_aliases(size)};
}

std::size_t PagedHeap::peak_need_with(std::size_t size) const {
  return std::max(peak_need_, statistics_.active_bytes.current() + size);
}

/// Where overlapping streams hold far more than the peak anyway, the pages that await them are left
/// out of the account. They have a bound of their own.
bool PagedHeap::may_hold(std::size_t size, std::size_t new_pages, std::size_t aliases_saved) const {
  const std::size_t need = peak_need_with(size);
  const std::size_t awaiting = survey_.awaiting_count() * page_size_;
  const bool streams_overlap = statistics_.backed_bytes() > need + need / 4;
  const std::size_t held = statistics_.backed_bytes() - (streams_overlap ? awaiting : 0);
  const std::size_t earned = (aliases_.count() + aliases_saved) / kAliasesPerSlackPage * page_size_;
  return held + new_pages * page_size_ <= need + kSlack + std::min(earned, need / kMostSlackShare);
}

Address PagedHeap::allocate_in_place(const Placement& place, std::size_t size, Lane& lane,
                                     std::size_t allowance) {
  std::vector<std::size_t> empty;
  std::vector<std::size_t> idle;
  for (std::size_t slot = place.first_slot; slot < place.first_slot + place.slot_count; ++slot) {
    (table_.is_empty(slot) ? empty : idle).push_back(slot);
  }
  if (!table_.create(empty, lane, allowance)) return 0;
  table_.hand_over(std::move(idle), lane);
  const Range block{table_.zone().base() + place.offset, size};
  claim(block);
  peak_need_ = peak_need_with(size);
  return block.start;
}

Address PagedHeap::allocate_aliased(const Placement& place, std::size_t size, Lane& lane,
                                    std::size_t allowance) {
  std::vector<std::size_t> empty;
  std::vector<std::size_t> taken;
  for (std::size_t slot = place.first_slot; slot < place.first_slot + place.slot_count; ++slot) {
    if (aliases_.is_empty(slot)) {
      empty.push_back(slot);
    } else {
      taken.push_back(aliases_.aliases()[slot].page);
    }
  }
  std::vector<std::size_t> to_map = survey_.take_spares(taken, empty.size());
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
  if (!table_.create(created, lane, allowance)) return 0;
  const auto undo = [&] {
    for (const std::size_t slot : created) table_.release(slot);
  };
  if (!or_undo([&] { return aliases_.map(empty, to_map); }, undo)) return 0;

  table_.hand_over(std::move(taken), lane);
  const Range block{aliases_.zone().base() + place.offset, size};
  aliases_.add_block(block);
  fences_.note_change_of_address(lane.stream);
  for (const Range& piece : aliases_.pieces(block)) {
    const Range addresses{table_.zone().base() + piece.start, piece.size};
    claim(addresses);
    table_.note(History::Action::pages_unmapped, addresses, lane);
  }
  table_.note(History::Action::pages_mapped, block, lane);
  peak_need_ = peak_need_with(size);
  return block.start;
}

}  // namespace keel
