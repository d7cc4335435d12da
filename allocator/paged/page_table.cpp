#include "allocator/paged/page_table.h"

#include <algorithm>

#include "allocator/common/or_undo.h"

namespace keel {

PageTable::PageTable(const Pool::Context& context, SizeClass size_class, std::size_t page_size,
                     std::size_t capacity)
    : zone_(context, page_size, capacity),
      context_(context),
      size_class_(size_class),
      page_size_(page_size) {}

PageTable::~PageTable() {
  for (const Page& page : pages_) {
    if (page.arena == nullptr || page.residency == Residency::none) continue;
    context_.driver.release_page(context_.device, page.handle);
  }
}

bool PageTable::create(std::span<const std::size_t> slots, Arena& arena, std::size_t budget) {
  if (!back(slots, budget, arena.spills)) return false;
  page_count_ += slots.size();
  for (const Range& run : to_runs(slots)) join(run, arena);
  return true;
}

/// Maps new memory at the slots.
bool PageTable::back(std::span<const std::size_t> slots, std::size_t budget, bool spills) {
  if (slots.empty()) return true;
  Statistics& statistics = context_.statistics;
  const std::size_t host_pages =
      spills ? (context_.spill - statistics.spilled_bytes.current()) / page_size_ : 0;
  const std::size_t min_on_gpu = slots.size() - std::min(slots.size(), host_pages);
  const std::size_t max_on_gpu = std::min(slots.size(), budget / page_size_);
  if (min_on_gpu > max_on_gpu || !gpu_may_have(min_on_gpu)) return false;

  std::vector<PageHandle> handles;
  std::size_t on_gpu = 0;
  const auto create_up_to = [&](std::size_t count, auto create_one) {
    while (handles.size() < count) {
      const auto handle = (context_.driver.*create_one)(context_.device, page_size_);
      if (!handle) break;
      handles.push_back(*handle);
    }
    return handles.size();
  };
  const auto undo = [&] {
    for (const PageHandle handle : handles) context_.driver.release_page(context_.device, handle);
  };
  const auto back = [&] {
    // Creating is what fails on a full GPU, so it all comes before the more expensive mapping.
    on_gpu = create_up_to(max_on_gpu, &Driver::create_page);
    return on_gpu >= min_on_gpu &&
           create_up_to(slots.size(), &Driver::create_host_page) == slots.size() &&
           zone_.map(slots, handles);
  };
  if (!or_undo(back, undo)) return false;

  pages_.resize(std::max(pages_.size(), slots.back() + 1));
  for (std::size_t i = 0; i < slots.size(); ++i) {
    pages_[slots[i]].handle = handles[i];
    pages_[slots[i]].residency = i < on_gpu ? Residency::gpu : Residency::host;
    if (i < on_gpu) {
      statistics.take(size_class_, page_size_);
    } else {
      statistics.spilled_bytes.add(size_class_, page_size_);
    }
  }
  return true;
}

void PageTable::transfer(std::vector<std::size_t> slots, Arena& arena) {
  std::erase_if(slots, [&](std::size_t slot) { return pages_[slot].arena == &arena; });
  std::ranges::sort(slots);
  for (std::size_t i = 0; i < slots.size();) {
    Arena& from = *pages_[slots[i]].arena;
    Range run{slots[i], 0};
    for (; i < slots.size() && slots[i] == run.end() && pages_[slots[i]].arena == &from; ++i) {
      ++run.size;
    }
    leave(run, from);
    join(run, arena);
  }
}

void PageTable::release(std::size_t slot) {
  zone_.unmap(slot);
  leave({slot, 1}, *pages_[slot].arena);
  const Page page = std::exchange(pages_[slot], Page{.retired = pages_[slot].retired});
  drop_empty_slots_at_end();
  --page_count_;
  if (page.residency == Residency::none) {
    context_.statistics.asleep_bytes -= page_size_;
    return;
  }
  if (page.residency == Residency::gpu) {
    context_.statistics.give_back(size_class_, page_size_);
  } else {
    context_.statistics.spilled_bytes.remove(size_class_, page_size_);
  }
  context_.driver.release_page(context_.device, page.handle);
}

void PageTable::retire(std::size_t slot) {
  pages_[slot].retired = true;
  release(slot);
}

void PageTable::reopen_retired() {
  for (Page& page : pages_) page.retired = false;
  drop_empty_slots_at_end();
}

void PageTable::drop_empty_slots_at_end() {
  while (!pages_.empty() && pages_.back().is_empty()) pages_.pop_back();
}

void PageTable::merge(Arena& from, Arena& to) {
  for (Page& page : pages_) {
    if (page.arena == &from) page.arena = &to;
  }
  to.pages += std::exchange(from.pages, 0);
  to.ranges.set_open_end(pages_.size() * page_size_);
  for (const Range& range : from.ranges.at_least(1)) to.ranges.add(range);
}

void PageTable::evict(std::size_t slot) {
  Page& page = pages_[slot];
  if (page.residency != Residency::gpu) return;
  zone_.unmap(slot);
  page.residency = Residency::none;
  page.stale = true;
  context_.statistics.give_back(size_class_, page_size_);
  context_.statistics.asleep_bytes += page_size_;
  context_.driver.release_page(context_.device, page.handle);
}

bool PageTable::restore(std::span<const std::size_t> slots, std::size_t budget) {
  std::vector<std::size_t> lacking(slots.begin(), slots.end());
  std::erase_if(lacking,
                [this](std::size_t slot) { return pages_[slot].residency != Residency::none; });
  if (!back(lacking, budget, /*spills=*/false)) return false;
  context_.statistics.asleep_bytes -= lacking.size() * page_size_;
  return true;
}

void PageTable::note(History::Action action, Range addresses, const Arena& arena) const {
  context_.history.note(action, addresses.start, addresses.size,
                        context_.fences.stream(arena.stream).id, arena.pool);
}

/// Finding out by trying would take all free memory from other processes for a moment.
bool PageTable::gpu_may_have(std::size_t new_pages) const {
  constexpr std::size_t kWorthAsking = 256_MiB;
  const std::size_t bytes = new_pages * page_size_;
  return bytes <= kWorthAsking || bytes <= context_.driver.memory_info(context_.device).free ||
         context_.driver.properties(context_.device).integrated;
}

void PageTable::join(Range slots, Arena& arena) {
  for (Page& page : pages().subspan(slots.start, slots.size)) page.arena = &arena;
  arena.pages += slots.size;
  arena.ranges.set_open_end(pages_.size() * page_size_);
  arena.ranges.add({slots.start * page_size_, slots.size * page_size_});
  note(History::Action::pages_mapped, {zone_.address(slots.start), slots.size * page_size_}, arena);
}

void PageTable::leave(Range slots, Arena& arena) {
  arena.pages -= slots.size;
  arena.ranges.remove({slots.start * page_size_, slots.size * page_size_});
  note(History::Action::pages_unmapped, {zone_.address(slots.start), slots.size * page_size_},
       arena);
}

}  // namespace keel
