#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "allocator/paged/address_zone.h"

namespace keel {

/// The pages that one stream has in one part of a pool. Only its blocks lie in them.
struct Lane {
  PoolId pool;
  StreamIndex stream = 0;
  Tag tag = Tag::none;
  bool spills = false;
  /// Unless it is awake, it only takes back the blocks that are freed.
  TagState state = TagState::awake;
  std::size_t pages = 0;
  /// Exactly the unused bytes of its pages, as offsets into the page table.
  FreeRanges ranges;

  bool is_private() const { return pool != PoolId(); }
  bool is_awake() const { return state == TagState::awake; }
};

/// Physical pages of one size. Each has one slot for its whole life, and is known by that.
class PageTable {
 public:
  enum class Place : std::uint8_t { gpu, host, nowhere };

  struct Page {
    Lane* lane = nullptr;    ///< Null if the slot is empty.
    Epoch last_use = 0;      ///< Of any block that was freed in it.
    std::uint32_t used = 0;  ///< The bytes of blocks. A page with none is idle.
    std::uint32_t aliases : 29 = 0;
    Place place : 2 = Place::gpu;
    bool stale : 1 = false;  ///< Its bytes have left the GPU, and are not yet known to be back.
    PageHandle handle{};

    bool is_idle() const { return lane != nullptr && used == 0; }
    /// Whether another lane may take it, once its fence has passed.
    bool can_pass_on() const {
      return is_idle() && !lane->is_private() && lane->is_awake() && place == Place::gpu;
    }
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
  /// the GPU is full or fails, none. A lane that spills gets the host's pages for those that
  /// `allowance` or the GPU has no room for.
  [[nodiscard]] bool create(std::span<const std::size_t> slots, Lane& lane, std::size_t allowance);
  /// Makes these idle pages the lane's. Its stream must be allowed past their fences.
  void hand_over(std::vector<std::size_t> slots, Lane& lane);
  /// Returns an idle page to the driver. Its fence must have passed, and it must have no alias.
  void release(std::size_t slot);
  /// Makes all of one lane's pages another's, which has the same stream and pool.
  void merge(Lane& from, Lane& to);

  /// Gives a page's memory back to the GPU, though its blocks live on. No queued work may use it.
  void evict(std::size_t slot);
  /// Gives new memory to those of the `slots` that have none: to all, or to none.
  [[nodiscard]] bool restore(std::span<const std::size_t> slots, std::size_t allowance);

  /// Tells the history that bytes have come to be, or ceased to be, the lane's at an address.
  void note(History::Action action, Range addresses, const Lane& lane) const;

 private:
  bool back(std::span<const std::size_t> slots, std::size_t allowance, bool spills);
  bool gpu_may_have(std::size_t new_pages) const;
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
