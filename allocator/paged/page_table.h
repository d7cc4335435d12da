#pragma once

#include <cstddef>
#include <list>
#include <set>
#include <span>
#include <vector>

#include "allocator/pool.h"

namespace keel {

struct Page {
  PageHandle handle{};
  /// The one slot through which it may be used. Every other slot that maps it is an alias.
  std::size_t home = 0;
  /// The bytes of live blocks in it. A page with none is idle.
  std::size_t used = 0;
  /// The last free in it. Only the fence's owner has blocks in the page.
  Fence fence;
  /// Which of the owner's lanes holds its free bytes.
  int lane = 0;
  std::size_t mappings = 0;
};

/// Physical pages of one size, and the range of addresses that they are mapped into, in slots of
/// that size.
///
/// A page that moves leaves its old mapping in place, so a move never waits for the card, and a
/// move back costs nothing. A mapping is removed only once its fence has passed.
class PageTable {
 public:
  /// Addresses for `capacity` slots are reserved when the first is needed.
  PageTable(const Pool::Context& context, SizeClass size_class, std::size_t page_size,
            std::size_t capacity);
  PageTable(const PageTable&) = delete;
  PageTable& operator=(const PageTable&) = delete;
  ~PageTable();

  std::size_t page_size() const { return page_size_; }
  std::size_t capacity() const { return capacity_; }
  Address base() const { return base_; }
  /// Slots from this one on map nothing.
  std::size_t extent() const { return slots_.size(); }
  std::size_t alias_count() const { return mapping_count_ - pages_.size(); }

  std::list<Page>& pages() { return pages_; }
  const std::list<Page>& pages() const { return pages_; }
  /// The page mapped at `slot`, at home there or not, or null.
  Page* at(std::size_t slot) const { return slot < slots_.size() ? slots_[slot].page : nullptr; }

  /// Maps a page at each of the empty `slots`: the `idle` ones first, as aliases, then new ones,
  /// which are at home there. Does all of it or, when the card is full or fails, none.
  [[nodiscard]] bool fill(std::span<const std::size_t> slots, std::span<Page* const> idle);
  /// Makes one of an idle page's aliases its home.
  void move_home(Page& page, std::size_t slot);

  /// Opens every mapping, present and future, to kernels on `peer`.
  void add_peer(DeviceId peer);

  /// Unmaps the aliases whose fence has passed, longest unused first, until `keep` are left.
  void drop_aliases(std::size_t keep);
  /// Returns an idle page whose fence has passed, and which has no alias, to the driver.
  void release(std::list<Page>::iterator page);

 private:
  struct Slot {
    Page* page = nullptr;
    Fence left;  ///< For an alias, the page's fence when it moved away.
  };

  Address address(std::size_t slot) const { return base_ + slot * page_size_; }
  bool card_may_have(std::size_t new_pages) const;
  bool map(std::size_t slot, Page& page);
  void unmap(std::size_t slot);

  const Pool::Context context_;
  const SizeClass size_class_;
  const std::size_t page_size_;
  const std::size_t capacity_;
  Address base_ = 0;
  std::list<Page> pages_;
  std::vector<Slot> slots_;
  std::size_t mapping_count_ = 0;
  std::set<DeviceId> peers_;
};

}  // namespace keel
