#pragma once

#include <set>

#include "allocator/paged/arena_set.h"
#include "allocator/pool/tagged_pages.h"

namespace keel {

/// Knows the arenas of all of one device's paged pools, and so shows sleep their pages by tag. The
/// caller holds the device lock.
class ArenaRegistry final : public TaggedPages {
 public:
  explicit ArenaRegistry(PagedHeaps& heaps) : heaps_(heaps) {}

  /// Each ArenaSet of these heaps is listed for as long as it lives.
  void add(ArenaSet& arenas) { sets_.insert(&arenas); }
  void remove(ArenaSet& arenas) { sets_.erase(&arenas); }

  void for_each_page(const std::function<void(const Page&)>& action) const override;
  std::vector<Range> locate(Range block) const override;
  void suspend(const Tags& tags, TagState state) override;
  void resume(const Tags& tags) override;
  void set_copying(bool copying) override;
  void evict(Batch pages) override;
  bool restore(Batch pages, std::size_t budget) override;
  bool restore_aliases() override;
  void clear_stale(Batch pages) override;

 private:
  PagedHeap& heap_of(Batch pages) const { return heaps_[kPageSizes.at(pages.front().heap)]; }

  PagedHeaps& heaps_;
  std::set<ArenaSet*> sets_;
};

}  // namespace keel
