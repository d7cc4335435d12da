#include "allocator/paged/paged_heap.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace keel {
namespace {

constexpr std::size_t kAliasesPerPage = 8;
constexpr std::size_t kLeastAliasCap = 1024;
/// Room for a full card's pages, all their aliases, and the gaps between them.
constexpr std::size_t kSlotsPerPage = 4 * kAliasesPerPage;

}  // namespace

PagedHeap::PagedHeap(const Pool::Context& context, SizeClass size_class, std::size_t page_size)
    : context_(context),
      size_class_(size_class),
      page_size_(page_size),
      table_(context, size_class, page_size,
             kSlotsPerPage *
                 divide_up(context.driver.properties(context.device).total_memory, page_size)) {}

template <typename Action>
void PagedHeap::for_each_page(std::size_t offset, std::size_t size, Action action) {
  const std::size_t end = offset + size;
  for (std::size_t slot = offset / page_size_; offset < end; ++slot) {
    const std::size_t bytes = std::min(end, (slot + 1) * page_size_) - offset;
    action(*table_.at(slot), bytes);
    offset += bytes;
  }
}

std::optional<Address> PagedHeap::reuse(std::size_t size, Lane lane) {
  const auto ranges = lanes_.find(lane);
  if (ranges == lanes_.end()) return std::nullopt;
  const auto offset = ranges->second.take_best_fit(size);
  if (!offset) return std::nullopt;
  return occupy(*offset, size);
}

std::optional<Address> PagedHeap::allocate(std::size_t size, Lane lane, std::size_t allowance) {
  if (const auto block = reuse(size, lane)) return block;
  catch_up_with_streams(lane.stream);
  std::vector<Page*> spare = spare_pages(lane.stream);
  const auto placement = place_block(survey(lane, size), page_size_, size, spare.size());
  if (!placement || !gather_pages(*placement, std::move(spare), lane, allowance)) {
    return std::nullopt;
  }
  lanes_[lane].remove(placement->offset, size);
  return occupy(placement->offset, size);
}

void PagedHeap::free(Address block, std::size_t size, Lane lane) {
  const std::size_t offset = block - table_.base();
  lanes_[lane].add(offset, size);
  const Fence fence = context_.fences.fence(lane.stream);
  for_each_page(offset, size, [&](Page& page, std::size_t bytes) {
    set_used(page, page.used - bytes);
    page.fence = fence;
  });
}

bool PagedHeap::has_cached() const {
  return table_.alias_count() > 0 ||
         std::ranges::any_of(table_.pages(), [](const Page& page) { return page.used == 0; });
}

void PagedHeap::release_cached() {
  table_.drop_aliases(0);
  std::list<Page>& pages = table_.pages();
  for (auto next = pages.begin(); next != pages.end();) {
    const auto page = next++;
    if (page->used > 0 || page->mappings > 1 || !context_.fences.has_passed(page->fence)) continue;
    FreeRanges& ranges = ranges_holding(*page);
    const std::size_t slot = page->home;
    ranges.remove(slot * page_size_, page_size_);
    try {
      table_.release(page);
    } catch (...) {
      if (table_.at(slot) != nullptr) ranges.add(slot * page_size_, page_size_);
      throw;
    }
  }
  std::erase_if(lanes_, [](const auto& lane) { return lane.second.ranges().empty(); });
}

std::size_t PagedHeap::alias_cap() const {
  return std::max(kLeastAliasCap, kAliasesPerPage * table_.pages().size());
}

/// A program with one stream has nothing to learn here, and makes no event call.
void PagedHeap::catch_up_with_streams(StreamId stream) {
  const bool too_many_aliases = table_.alias_count() > alias_cap();
  const auto is_waiting = [&](const Page& page) {
    return page.used == 0 && !can_take(page, stream);
  };
  if (too_many_aliases || std::ranges::any_of(table_.pages(), is_waiting)) {
    context_.fences.advance();
  }
  if (too_many_aliases) table_.drop_aliases(alias_cap() * 3 / 4);
}

bool PagedHeap::can_take(const Page& page, StreamId stream) const {
  return page.used == 0 && context_.fences.admits(page.fence, stream);
}

std::vector<SlotSurvey> PagedHeap::survey(Lane lane, std::size_t size) {
  std::vector<SlotSurvey> slots(
      std::min(table_.capacity(), table_.extent() + divide_up(size, page_size_)));
  std::unordered_map<const Page*, std::size_t> after_last_slot;
  for (std::size_t slot = 0; slot < table_.extent(); ++slot) {
    const Page* page = table_.at(slot);
    if (page == nullptr) continue;
    const bool ready = can_take(*page, lane.stream);
    slots[slot].state = ready ? SlotSurvey::State::ready : SlotSurvey::State::blocked;
    if (ready && page->mappings > 1) {
      slots[slot].earliest_start = std::exchange(after_last_slot[page], slot + 1);
    }
  }
  for (const auto& [start, length] : lanes_[lane].ranges()) {
    const std::size_t end = start + length;
    const std::size_t first_boundary = round_up(start, page_size_);
    if (first_boundary > end) continue;
    if (start < first_boundary) slots[start / page_size_].back_room = first_boundary - start;
    if (end % page_size_ != 0) slots[end / page_size_].front_room = end % page_size_;
  }
  return slots;
}

/// Those in the shortest runs come first, since long runs serve large blocks without mapping.
std::vector<Page*> PagedHeap::spare_pages(StreamId stream) {
  std::vector<std::vector<Page*>> runs(1);
  for (std::size_t slot = 0; slot < table_.extent(); ++slot) {
    Page* page = table_.at(slot);
    if (page != nullptr && page->home == slot && can_take(*page, stream)) {
      runs.back().push_back(page);
    } else if (!runs.back().empty()) {
      runs.emplace_back();
    }
  }
  std::ranges::stable_sort(runs, {}, &std::vector<Page*>::size);
  std::vector<Page*> pages;
  for (const auto& run : runs) pages.insert(pages.end(), run.begin(), run.end());
  return pages;
}

bool PagedHeap::gather_pages(const Placement& placement, std::vector<Page*> spare, Lane lane,
                             std::size_t allowance) {
  const std::size_t end = placement.first_slot + placement.slot_count;
  std::vector<std::size_t> empty;
  std::unordered_set<Page*> taken;
  for (std::size_t slot = placement.first_slot; slot < end; ++slot) {
    if (Page* page = table_.at(slot)) {
      taken.insert(page);
    } else {
      empty.push_back(slot);
    }
  }
  std::erase_if(spare, [&](Page* page) { return taken.contains(page); });
  spare.resize(std::min(spare.size(), empty.size()));
  if (empty.size() - spare.size() > allowance / page_size_) return false;
  if (!table_.fill(empty, spare)) return false;

  taken.insert(spare.begin(), spare.end());
  for (const Page* page : taken) ranges_holding(*page).remove(page->home * page_size_, page_size_);
  for (std::size_t slot = placement.first_slot; slot < end; ++slot) {
    Page& page = *table_.at(slot);
    table_.move_home(page, slot);
    page.fence = context_.fences.fence(lane.stream);
    page.lane = lane.index;
  }
  lanes_[lane].add(placement.first_slot * page_size_, placement.slot_count * page_size_);
  return true;
}

FreeRanges& PagedHeap::ranges_holding(const Page& page) {
  return lanes_.at({page.fence.owner, page.lane});
}

Address PagedHeap::occupy(std::size_t offset, std::size_t size) {
  for_each_page(offset, size,
                [this](Page& page, std::size_t bytes) { set_used(page, page.used + bytes); });
  return table_.base() + offset;
}

void PagedHeap::set_used(Page& page, std::size_t used) {
  const auto stranded = [this](std::size_t bytes) {
    return static_cast<std::int64_t>(bytes == 0 ? 0 : page_size_ - bytes);
  };
  const std::int64_t before = stranded(std::exchange(page.used, used));
  const std::int64_t after = stranded(used);
  if (before == after) return;
  context_.statistics.split_bytes.change(size_class_, after - before);
  if (before == 0 || after == 0) {
    context_.statistics.split_pages.change(size_class_, before == 0 ? 1 : -1);
  }
}

}  // namespace keel
