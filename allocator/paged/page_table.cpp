#include "allocator/paged/page_table.h"

#include <algorithm>

namespace keel {

PageTable::PageTable(const Pool::Context& context, SizeClass size_class, std::size_t page_size,
                     std::size_t capacity)
    : zone_(context, page_size, capacity),
      context_(context),
      size_class_(size_class),
      page_size_(page_size) {}

PageTable::~PageTable() {
  for (const Page& page : pages_) {
    if (page.lane != nullptr) context_.driver.release_page(context_.device, page.handle);
  }
}

bool PageTable::create(std::span<const std::size_t> slots, Lane& lane) {
  if (slots.empty()) return true;
  if (!card_may_have(slots.size())) return false;
  std::vector<PageHandle> handles;
  const auto try_all = [&] {
    // Creating is what fails on a full card, so it all comes before the dearer mapping.
    while (handles.size() < slots.size()) {
      const auto handle = context_.driver.create_page(context_.device, page_size_);
      if (!handle) return false;
      handles.push_back(*handle);
    }
    return zone_.map(slots, handles);
  };
  const auto undo = [&] {
    for (const PageHandle handle : handles) context_.driver.release_page(context_.device, handle);
  };
  bool created = false;
  try {
    created = try_all();
  } catch (...) {
    undo();
    throw;
  }
  if (!created) {
    undo();
    return false;
  }

  pages_.resize(std::max(pages_.size(), slots.back() + 1));
  for (std::size_t i = 0; i < slots.size(); ++i) {
    pages_[slots[i]].handle = handles[i];
    context_.statistics.take(size_class_, page_size_);
  }
  page_count_ += slots.size();
  for (const Range& run : to_runs(slots)) join(run, lane);
  return true;
}

void PageTable::hand_over(std::vector<std::size_t> slots, Lane& lane) {
  std::erase_if(slots, [&](std::size_t slot) { return pages_[slot].lane == &lane; });
  std::ranges::sort(slots);
  for (std::size_t i = 0; i < slots.size();) {
    Lane& from = *pages_[slots[i]].lane;
    Range run{slots[i], 0};
    for (; i < slots.size() && slots[i] == run.end() && pages_[slots[i]].lane == &from; ++i) {
      // The new stream may only be ordered after the old work, so its fence has to cover that too.
      pages_[slots[i]].last_use = context_.fences.epoch();
      ++run.size;
    }
    leave(run, from);
    join(run, lane);
  }
}

void PageTable::release(std::size_t slot) {
  zone_.unmap(slot);
  leave({slot, 1}, *pages_[slot].lane);
  const PageHandle handle = std::exchange(pages_[slot], {}).handle;
  while (!pages_.empty() && pages_.back().lane == nullptr) pages_.pop_back();
  --page_count_;
  context_.statistics.give_back(size_class_, page_size_);
  context_.driver.release_page(context_.device, handle);
}

void PageTable::note(History::Action action, Range addresses, const Lane& lane) const {
  context_.history.note(action, addresses.start, addresses.size,
                        context_.fences.stream(lane.stream).id, lane.pool);
}

/// Finding out by trying would take all free memory from other processes for a moment.
bool PageTable::card_may_have(std::size_t new_pages) const {
  constexpr std::size_t kWorthAsking = 64_MiB;
  const std::size_t bytes = new_pages * page_size_;
  return bytes <= kWorthAsking || bytes <= context_.driver.memory_info(context_.device).free ||
         context_.driver.properties(context_.device).integrated;
}

void PageTable::join(Range slots, Lane& lane) {
  for (Page& page : pages().subspan(slots.start, slots.size)) page.lane = &lane;
  lane.pages += slots.size;
  lane.ranges.set_open_end(pages_.size() * page_size_);
  lane.ranges.add({slots.start * page_size_, slots.size * page_size_});
  note(History::Action::pages_mapped, {zone_.address(slots.start), slots.size * page_size_}, lane);
}

void PageTable::leave(Range slots, Lane& lane) {
  lane.pages -= slots.size;
  lane.ranges.remove({slots.start * page_size_, slots.size * page_size_});
  note(History::Action::pages_unmapped, {zone_.address(slots.start), slots.size * page_size_},
       lane);
}

}  // namespace keel
