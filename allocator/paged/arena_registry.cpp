#include "allocator/paged/arena_registry.h"

#include <algorithm>

namespace keel {
namespace {

std::vector<std::size_t> slots_of(TaggedPages::Batch pages) {
  std::vector<std::size_t> slots(pages.size());
  std::ranges::transform(pages, slots.begin(), &TaggedPages::Page::slot);
  return slots;
}

}  // namespace

void ArenaRegistry::for_each_page(const std::function<void(const Page&)>& action) const {
  for (const PageSize size : kPageSizes) {
    const PagedHeap& heap = heaps_[size];
    for (std::size_t slot = 0; slot < heap.pages().size(); ++slot) {
      const PageTable::Page& page = heap.pages()[slot];
      if (page.arena == nullptr) continue;
      action({static_cast<std::size_t>(size), slot, heap.addresses(slot), page.arena->pool,
              page.arena->tag, page.arena->state, page.residency, page.stale,
              page.is_transferable()});
    }
  }
}

std::vector<Range> ArenaRegistry::locate(Range block) const {
  std::vector<Range> found;
  for (const PagedHeap& heap : heaps_) {
    for (const auto& [offset, size] : heap.pieces(block)) {
      found.push_back({heap.addresses(0).start + offset, size});
    }
  }
  return found;
}

void ArenaRegistry::suspend(const Tags& tags, TagState state) {
  for (ArenaSet* arenas : sets_) {
    if (tags.contains(arenas->tag())) arenas->suspend(state);
  }
}

void ArenaRegistry::resume(const Tags& tags) {
  for (ArenaSet* arenas : sets_) {
    if (tags.contains(arenas->tag())) arenas->resume();
  }
}

void ArenaRegistry::set_copying(bool copying) {
  for (PagedHeap& heap : heaps_) heap.set_copying(copying);
}

void ArenaRegistry::evict(Batch pages) { heap_of(pages).evict(slots_of(pages)); }

bool ArenaRegistry::restore(Batch pages, std::size_t budget) {
  return heap_of(pages).restore(slots_of(pages), budget);
}

bool ArenaRegistry::restore_aliases() {
  return std::ranges::all_of(heaps_, &PagedHeap::restore_aliases);
}

void ArenaRegistry::clear_stale(Batch pages) { heap_of(pages).clear_stale(slots_of(pages)); }

}  // namespace keel
