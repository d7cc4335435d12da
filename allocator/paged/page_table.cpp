#include "allocator/paged/page_table.h"

#include <algorithm>

namespace keel {

PageTable::PageTable(const Pool::Context& context, SizeClass size_class, std::size_t page_size,
                     std::size_t capacity)
    : context_(context), size_class_(size_class), page_size_(page_size), capacity_(capacity) {}

PageTable::~PageTable() {
  while (!slots_.empty()) unmap(slots_.size() - 1);
  for (const Page& page : pages_) context_.driver.release_page(context_.device, page.handle);
  if (base_ != 0) context_.driver.free_addresses(context_.device, base_, capacity_ * page_size_);
}

bool PageTable::fill(std::span<const std::size_t> slots, std::span<Page* const> idle) {
  Driver& driver = context_.driver;
  if (!card_may_have(slots.size() - idle.size())) return false;
  if (base_ == 0) base_ = driver.reserve_addresses(context_.device, capacity_ * page_size_);

  std::list<Page> created;
  const auto try_all = [&] {
    // Creating is what fails on a full card, so it all comes before the dearer mapping.
    for (const std::size_t slot : slots.subspan(idle.size())) {
      const auto handle = driver.create_page(context_.device, page_size_);
      if (!handle) return false;
      created.emplace_back().handle = *handle;
      created.back().home = slot;
    }
    for (std::size_t i = 0; i < idle.size(); ++i) {
      if (!map(slots[i], *idle[i])) return false;
    }
    return std::ranges::all_of(created, [this](Page& page) { return map(page.home, page); });
  };
  // No work has seen these mappings, so they can go at once.
  const auto undo = [&] {
    for (const std::size_t slot : slots) {
      if (at(slot) != nullptr) unmap(slot);
    }
    for (const Page& page : created) driver.release_page(context_.device, page.handle);
  };

  bool filled = false;
  try {
    filled = try_all();
  } catch (...) {
    undo();
    throw;
  }
  if (!filled) {
    undo();
    return false;
  }
  context_.statistics.pages.add(size_class_, created.size());
  context_.statistics.reserved_bytes.add(size_class_, created.size() * page_size_);
  pages_.splice(pages_.end(), created);
  return true;
}

void PageTable::move_home(Page& page, std::size_t slot) {
  slots_[page.home].left = page.fence;
  page.home = slot;
}

void PageTable::add_peer(DeviceId peer) {
  peers_.insert(peer);
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
    if (at(slot) == nullptr) continue;
    context_.driver.grant_access(context_.device, address(slot), page_size_, peer);
  }
}

void PageTable::drop_aliases(std::size_t keep) {
  std::vector<std::size_t> ready;
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
    const auto& [page, left] = slots_[slot];
    if (page != nullptr && page->home != slot && context_.fences.has_passed(left)) {
      ready.push_back(slot);
    }
  }
  std::ranges::stable_sort(ready, {}, [this](std::size_t slot) { return slots_[slot].left.epoch; });
  for (auto slot = ready.begin(); slot != ready.end() && alias_count() > keep; ++slot) unmap(*slot);
}

void PageTable::release(std::list<Page>::iterator page) {
  const PageHandle handle = page->handle;
  unmap(page->home);
  pages_.erase(page);
  context_.statistics.pages.remove(size_class_, 1);
  context_.statistics.reserved_bytes.remove(size_class_, page_size_);
  context_.driver.release_page(context_.device, handle);
}

/// Finding out by trying would take all free memory from other processes for a moment.
bool PageTable::card_may_have(std::size_t new_pages) const {
  constexpr std::size_t kWorthAsking = 64_MiB;
  const std::size_t bytes = new_pages * page_size_;
  return bytes <= kWorthAsking || bytes <= context_.driver.memory_info(context_.device).free ||
         context_.driver.properties(context_.device).integrated;
}

bool PageTable::map(std::size_t slot, Page& page) {
  if (!context_.driver.map(context_.device, address(slot), page_size_, page.handle)) {
    return false;
  }
  if (slot >= slots_.size()) slots_.resize(slot + 1);
  slots_[slot] = {&page, {}};
  ++page.mappings;
  ++mapping_count_;
  ++context_.statistics.totals.maps;
  for (const DeviceId peer : peers_) {
    context_.driver.grant_access(context_.device, address(slot), page_size_, peer);
  }
  return true;
}

void PageTable::unmap(std::size_t slot) {
  context_.driver.unmap(context_.device, address(slot), page_size_);
  --slots_[slot].page->mappings;
  slots_[slot] = {};
  --mapping_count_;
  ++context_.statistics.totals.unmaps;
  while (!slots_.empty() && slots_.back().page == nullptr) slots_.pop_back();
}

}  // namespace keel
