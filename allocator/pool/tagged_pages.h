#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "allocator/common/tag.h"
#include "allocator/observe/history.h"

namespace keel {

/// Where a page's physical memory is.
enum class Residency : std::uint8_t { gpu, host, none };

/// All that sleep needs from a strategy: one device's pages by tag, and a way to take their
/// physical memory away while their blocks keep their addresses. The caller holds the device lock.
class TaggedPages {
 public:
  /// A page as it was when it was listed.
  struct Page {
    std::size_t heap = 0;
    std::size_t slot = 0;
    Range addresses;  ///< Its own, and no alias.
    PoolId pool;
    Tag tag = Tag::none;
    TagState state = TagState::awake;
    Residency residency = Residency::gpu;
    /// Its contents have left the GPU, and are not yet known to be back.
    bool stale = false;
    /// It is idle, and any tag may take it.
    bool is_transferable = false;

    bool is_awake() const { return state == TagState::awake; }
  };
  /// Pages of one heap, by ascending address.
  using Batch = std::span<const Page>;

  TaggedPages() = default;
  TaggedPages(const TaggedPages&) = delete;
  TaggedPages& operator=(const TaggedPages&) = delete;
  virtual ~TaggedPages() = default;

  /// Visits the pages of every pool, by heap and then by address.
  virtual void for_each_page(const std::function<void(const Page&)>& action) const = 0;
  /// Where a block's bytes are, at their pages' own addresses. None if it is not on pages.
  virtual std::vector<Range> locate(Range block) const = 0;

  /// Gives the tags' awake pages this state. No new block goes on them until `resume`.
  virtual void suspend(const Tags& tags, TagState state) = 0;
  virtual void resume(const Tags& tags) = 0;
  /// While this is set, no suspended page is released, even if it is idle.
  virtual void set_copying(bool copying) = 0;

  /// Gives the driver the pages' memory, and makes them stale. No queued work may use them.
  virtual void evict(Batch pages) = 0;
  /// Gives new memory to all of those that have none or, if `budget` or the GPU is short, to none.
  [[nodiscard]] virtual bool restore(Batch pages, std::size_t budget) = 0;
  /// Maps the aliases of restored pages again. False if the GPU is full.
  [[nodiscard]] virtual bool restore_aliases() = 0;
  virtual void clear_stale(Batch pages) = 0;
};

}  // namespace keel
