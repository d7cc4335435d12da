#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "allocator/paged/alias_table.h"
#include "allocator/paged/page_table.h"
#include "allocator/paged/placement.h"

namespace keel {

/// The places that one arena could give a block, as the tables stand. It changes neither table.
///
/// For each miss, the methods are called in the order below, as far as they are needed. The object
/// lasts only to save allocating its arrays.
class PlacementSearch {
 public:
  PlacementSearch(const PageTable& table, const AliasTable& aliases, std::size_t page_size)
      : table_(table), aliases_(aliases), page_size_(page_size) {}

  /// A reusable page is an idle one that the arena may take. A private arena has only its own.
  void find_reusable_pages(const Arena& arena, const StreamFences::Completed& completed);
  /// For an arena that spills, adds the host's idle pages until `count` pages are reusable.
  void add_host_pages(std::size_t count, const StreamFences::Completed& completed);
  /// The idle pages that only a fence keeps from being reusable.
  std::size_t pending_count() const { return pending_count_; }
  /// The latest of those fences.
  Epoch latest_pending() const { return latest_pending_; }

  /// At the pages' own addresses, where each empty slot needs a new page.
  std::optional<Placement> in_place(std::size_t size, const Arena& arena, std::size_t headroom);
  /// On aliases that exist, as far as possible.
  std::optional<Placement> among_aliases(std::size_t size);
  /// On new aliases, starting in the largest free end of a partly used page, and ending in the free
  /// start of another if one is large enough.
  std::optional<Placement> joining_ends(std::size_t size) const;
  /// Moves a placement that uses no alias that exists away from all others. A longer block can then
  /// have the same aliases and a few more.
  Placement with_room_to_grow(Placement aliased, std::size_t size) const;
  /// For any of those three.
  std::size_t new_pages_for(const Placement& aliased) const {
    return aliased.slot_count - std::min(aliased.slot_count, reusable_count_);
  }
  /// Reusable pages to map at their empty slots.
  std::vector<std::size_t> take_reusable_pages(std::span<const std::size_t> except,
                                               std::size_t max_count);

 private:
  const PageTable& table_;
  const AliasTable& aliases_;
  const std::size_t page_size_;
  std::vector<char> is_reusable_;  ///< By slot.
  std::size_t reusable_count_ = 0;
  std::size_t pending_count_ = 0;
  Epoch latest_pending_ = 0;
  std::vector<Boundary> page_boundaries_;
  std::vector<Boundary> alias_boundaries_;
};

}  // namespace keel
