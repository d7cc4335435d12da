#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "allocator/paged/address_zone.h"
#include "allocator/pool/tagged_pages.h"

namespace keel {

/// The pages that have one pool, stream, tag and location in common. Only its own blocks lie in
/// them.
struct Arena {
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
  struct Page {
    Arena* arena = nullptr;  ///< Null if the slot has no page.
    Epoch last_use = 0;      ///< Of any block that was freed in it.
    std::uint32_t used = 0;  ///< The bytes of blocks. A page with none is idle.
    std::uint32_t aliases : 28 = 0;
    Residency residency : 2 = Residency::gpu;
    bool stale : 1 = false;    ///< Its bytes have left the GPU, and are not yet known to be back.
    bool retired : 1 = false;  ///< The slot has no page, and takes none.
    PageHandle handle{};

    bool is_empty() const { return arena == nullptr && !retired; }
    bool is_idle() const { return arena != nullptr && used == 0; }
    /// Whether it is idle, and its arena has no further claim on it.
    bool is_spare() const { return is_idle() && !arena->is_private() && arena->is_awake(); }
    /// Whether any arena may take it, once its fence has passed.
    bool is_transferable() const { return is_spare() && residency == Residency::gpu; }
    Fence fence() const { return {arena->stream, last_use}; }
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
  bool is_empty(std::size_t slot) const { return slot >= pages_.size() || pages_[slot].is_empty(); }

  /// Gives `arena` a new page at each of the empty `slots`, which ascend. Does all of it or, when
  /// the GPU is full or fails, none. An arena that spills gets the host's pages for those that
  /// `budget` or the GPU has no room for.
  [[nodiscard]] bool create(std::span<const std::size_t> slots, Arena& arena, std::size_t budget);
  /// Makes these idle pages the arena's. Its stream must be allowed past their fences.
  void transfer(std::vector<std::size_t> slots, Arena& arena);
  /// Returns an idle page to the driver. Its fence must have passed, and it must have no alias.
  void release(std::size_t slot);
  /// The same, but its addresses are not used again until `reopen_retired`. A library that
  /// remembers them, as for RDMA, expects other memory there only after the cache was emptied.
  void retire(std::size_t slot);
  void reopen_retired();
  /// Makes all of one arena's pages another's, which has the same stream and pool.
  void merge(Arena& from, Arena& to);

  /// Gives a page's memory back to the GPU, though its blocks live on. No queued work may use it.
  void evict(std::size_t slot);
  /// Gives new memory to those of the `slots` that have none: to all, or to none.
  [[nodiscard]] bool restore(std::span<const std::size_t> slots, std::size_t budget);

  /// Tells the history that bytes have come to be, or ceased to be, the arena's at an address.
  void note(History::Action action, Range addresses, const Arena& arena) const;

 private:
  bool back(std::span<const std::size_t> slots, std::size_t budget, bool spills);
  bool gpu_may_have(std::size_t new_pages) const;
  void drop_empty_slots_at_end();
  void join(Range slots, Arena& arena);
  void leave(Range slots, Arena& arena);

  AddressZone zone_;
  std::vector<Page> pages_;
  const Pool::Context context_;
  const SizeClass size_class_;
  const std::size_t page_size_;
  std::size_t page_count_ = 0;
};

}  // namespace keel
