#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "allocator/paged/address_zone.h"

namespace keel {

/// The pages that one stream has in one pool. Only its blocks lie in them.
struct Lane {
  PoolId pool;
  StreamIndex stream = 0;
  std::size_t pages = 0;
  /// Exactly the unused bytes of its pages, as offsets into the page table.
  FreeRanges ranges;

  bool is_private() const { return pool != PoolId(); }
};

/// Physical pages of one size. Each is mapped at one slot for its whole life, and known by that.
class PageTable {
 public:
  struct Page {
    Lane* lane = nullptr;    ///< Null if the slot is empty.
    Epoch last_use = 0;      ///< Of any block that was freed in it.
    std::uint32_t used = 0;  ///< The bytes of blocks. A page with none is idle.
    std::uint32_t aliases = 0;
    PageHandle handle{};

    bool is_idle() const { return lane != nullptr && used == 0; }
    Fence fence() const { return {lane->stream, last_use}; }
  };

  PageTable(const Pool::Context& context, SizeClass size_class, std::size_t page_size,
            std::size_t capacity);
  PageTable(const PageTable&) = delete;
  PageTable& operator=(const PageTable&) = delete;
  ~PageTable();

  AddressZone& zone() { return zone_; }
  const AddressZone& zone() const { return zone_; }
  std::size_t page_count() const { return page_count_; }
  /// The slots after these are empty.
  std::span<Page> pages() { return pages_; }
  std::span<const Page> pages() const { return pages_; }
  bool is_empty(std::size_t slot) const { return slot >= pages_.size() || !pages_[slot].lane; }

  /// Gives `lane` a new page at each of the empty `slots`, which ascend. Does all of it or, when
  /// the card is full or fails, none.
  [[nodiscard]] bool create(std::span<const std::size_t> slots, Lane& lane);
  /// Makes these idle pages the lane's. Its stream must be allowed past their fences.
  void hand_over(std::vector<std::size_t> slots, Lane& lane);
  /// Returns an idle page to the driver. Its fence must have passed, and it must have no alias.
  void release(std::size_t slot);

  /// Tells the history that bytes have come to be, or ceased to be, the lane's at an address.
  void note(History::Action action, Range addresses, const Lane& lane) const;

 private:
  bool card_may_have(std::size_t new_pages) const;
  void join(Range slots, Lane& lane);
  void leave(Range slots, Lane& lane);

  AddressZone zone_;
  std::vector<Page> pages_;
  const Pool::Context context_;
  const SizeClass size_class_;
  const std::size_t page_size_;
  std::size_t page_count_ = 0;
};

}  // namespace keel
