#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "allocator/paged/alias_table.h"
#include "allocator/paged/page_table.h"
#include "allocator/paged/placement_search.h"
#include "allocator/paged/slack.h"

namespace keel {

/// Blocks on pages of one size, for every pool of a device.
///
/// Free memory is always kept at the pages' own addresses, and a hit is a best fit there. Only when
/// no run of free bytes is long enough does a block get aliases of scattered pages, and its free
/// puts the bytes back where they were. So a miss leaves no disorder behind.
class PagedHeap {
 public:
  using Page = PageTable::Page;
  struct Request {
    std::size_t size = 0;
    Arena& arena;
    std::size_t budget = 0;
    /// The block replaces one that was a little smaller.
    bool is_growing = false;
  };

  PagedHeap(const Pool::Context& context, SizeClass size_class, std::size_t page_size);

  SizeClass size_class() const { return size_class_; }
  std::size_t page_size() const { return page_size_; }
  std::size_t reserved_bytes() const { return table_.page_count() * page_size_; }
  /// Whether it is one of the pages' own addresses.
  bool contains(Address address) const { return table_.zone().contains(address); }
  /// Whether it is one of those, or an alias.
  bool owns(Address address) const {
    return contains(address) || aliases_.zone().contains(address);
  }
  /// The most addresses that it reserves.
  std::size_t address_bytes() const {
    return (table_.zone().capacity() + aliases_.zone().capacity()) * page_size_;
  }
  /// The idle pages that the default pool may give this stream now.
  std::size_t reusable_bytes(StreamIndex stream) const { return idle_bytes(stream, true); }

  bool has_idle_page() const { return std::ranges::any_of(pages(), &Page::is_transferable); }
  /// Retires idle pages that have no alias and whose fence has passed, until they add up to
  /// `bytes`. Returns what they do add up to.
  std::size_t retire_idle(std::size_t bytes);
  /// That of a live block.
  const Arena& arena_at(Address address) const {
    const std::size_t page = contains(address) ? (address - table_.zone().base()) / page_size_
                                               : aliases_.page_at(address);
    return *table_.pages()[page].arena;
  }
  /// `reuse`, from the other end of a free range, and not from the rest of the newest page.
  Address reuse_from_back(std::size_t size, Arena& arena);
  /// Allocates these addresses, which were once a block's, if their bytes are the arena's and free.
  bool try_claim(Range block, Arena& arena);

  // These keep the promises of Pool's methods of the same names.
  Address reuse(std::size_t size, Arena& arena);
  Address reuse_idle(const Request& request);
  Address allocate(const Request& request);
  void claim(Range block);
  void free(Range block, Epoch epoch);
  std::size_t pending_bytes(StreamIndex stream) const { return idle_bytes(stream, false); }
  void add_peer(DeviceId peer);
  bool has_cached(PoolId pool) const;
  void release_cached(PoolId pool);
  void list_segments(PoolId pool, std::vector<Segment>& segments) const;
  Backing backing(Range block) const;

  // For sleep, as in TaggedPages. Slots ascend.

  std::span<const Page> pages() const { return table_.pages(); }
  Range addresses(std::size_t slot) const { return {table_.zone().address(slot), page_size_}; }
  /// Where a block's bytes are, as offsets into the page table. None if it is not this heap's.
  std::vector<Range> pieces(Range block) const;
  void set_copying(bool copying) { copying_ = copying; }
  void evict(std::span<const std::size_t> slots);
  [[nodiscard]] bool restore(std::span<const std::size_t> slots, std::size_t budget) {
    return table_.restore(slots, budget);
  }
  [[nodiscard]] bool restore_aliases() { return aliases_.resume(); }
  void clear_stale(std::span<const std::size_t> slots);
  void merge(Arena& from, Arena& to) { table_.merge(from, to); }

 private:
  /// Where a block could go.
  struct Options {
    std::optional<Placement> in_place;
    std::optional<Placement> aliased;
  };

  std::size_t idle_bytes(StreamIndex stream, bool reusable) const;
  Options find_options(std::size_t size, const Arena& arena, std::size_t budget);
  Address allocate_in_place(const Placement& place, std::size_t size, Arena& arena,
                            std::size_t budget);
  Address allocate_aliased(const Placement& place, std::size_t size, Arena& arena,
                           std::size_t budget);

  void claim_aliased(Range block, const Arena& arena);
  void occupy(Range offsets);
  void vacate(Range offsets, Epoch epoch);
  void free_aliased(Range block, Epoch epoch);
  void set_used(Page& page, std::size_t used);
  template <typename Action>
  void for_each_page(Range offsets, Action action);

  Statistics& statistics_;
  const SizeClass size_class_;
  const std::size_t page_size_;
  const std::size_t pages_on_gpu_;
  PageTable table_;
  AliasTable aliases_;
  PlacementSearch search_{table_, aliases_, page_size_};
  StreamFences& fences_;
  Slack slack_{statistics_, page_size_};
  bool copying_ = false;
};

template <typename Action>
inline void PagedHeap::for_each_page(Range offsets, Action action) {
  const std::size_t page_size = page_size_;
  Page* page = &table_.pages()[offsets.start / page_size];
  std::size_t room = page_size - offsets.start % page_size;
  for (std::size_t left = offsets.size; left > 0; room = page_size) {
    const std::size_t bytes = std::min(left, room);
    action(*page++, bytes);
    left -= bytes;
  }
}

inline void PagedHeap::set_used(Page& page, std::size_t used) {
  statistics_.change_use(size_class_, page_size_, page.used, used);
  page.used = static_cast<std::uint32_t>(used);
}

inline void PagedHeap::occupy(Range offsets) {
  for_each_page(offsets,
                [this](Page& page, std::size_t bytes) { set_used(page, page.used + bytes); });
}

inline void PagedHeap::vacate(Range offsets, Epoch epoch) {
  Arena* arena = nullptr;
  for_each_page(offsets, [&](Page& page, std::size_t bytes) {
    set_used(page, page.used - bytes);
    page.last_use = std::max(page.last_use, epoch);
    arena = page.arena;
  });
  arena->ranges.add(offsets);
}

inline Address PagedHeap::reuse(std::size_t size, Arena& arena) {
  const std::size_t offset = arena.ranges.take_best_fit(size);
  if (offset == FreeRanges::kNoFit) return 0;
  occupy({offset, size});
  return table_.zone().base() + offset;
}

inline Address PagedHeap::reuse_from_back(std::size_t size, Arena& arena) {
  const std::size_t offset = arena.ranges.take_back_of_best_fit(size, /*min_open=*/page_size_);
  if (offset == FreeRanges::kNoFit) return 0;
  occupy({offset, size});
  return table_.zone().base() + offset;
}

inline void PagedHeap::free(Range block, Epoch epoch) {
  if (contains(block.start)) [[likely]] {
    vacate({block.start - table_.zone().base(), block.size}, epoch);
  } else {
    free_aliased(block, epoch);
  }
}

}  // namespace keel
