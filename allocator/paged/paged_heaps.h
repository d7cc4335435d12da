#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>

#include "allocator/paged/page_size_policy.h"
#include "allocator/paged/paged_heap.h"

namespace keel {

/// A heap is known by the size of its pages. A block lies in one heap, since PyTorch can open
/// another process's block only if its pages are all of one size.
enum class PageSize : std::uint8_t { small, medium, large };
constexpr std::array kPageSizes{PageSize::small, PageSize::medium, PageSize::large};

/// One device's heaps, which all of its paged pools share, and the choice among them.
///
/// The driver's cost follows the number of pages and hardly their size, while each partly used page
/// holds memory that only its own arena can use. So small blocks have the driver's smallest pages,
/// and the rest have medium or large ones, as the PageSizePolicy says.
/// The caller holds the device lock.
class PagedHeaps {
 public:
  /// Told why a device gets cudaMalloc segments in place of pages.
  using OnFallback = std::function<void(const std::string& reason)>;

  /// Idle small pages beyond this much serve large blocks too, before more memory is taken.
  static constexpr std::size_t kKeptForSmallBlocks = 32_MiB;

  /// `page_size` is that of the medium pages.
  PagedHeaps(const Pool::Context& context, std::size_t small_page_size, std::size_t page_size,
             OnFallback on_fallback);

  const Pool::Context& context() const { return context_; }
  PagedHeap& operator[](PageSize size) { return heaps_[static_cast<std::size_t>(size)]; }
  const PagedHeap& operator[](PageSize size) const {
    return heaps_[static_cast<std::size_t>(size)];
  }
  auto begin() { return heaps_.begin(); }
  auto end() { return heaps_.end(); }

  /// The heap that has this address.
  PageSize at(Address address) const {
    if ((*this)[PageSize::small].owns(address)) return PageSize::small;
    return (*this)[PageSize::medium].owns(address) ? PageSize::medium : PageSize::large;
  }
  /// The smallest pages that a block of this size is meant for.
  PageSize min_for(std::size_t size) const {
    return size <= max_size_on_small_pages_ ? PageSize::small : PageSize::medium;
  }
  /// Whether a block that lasts would pin a large page for little. None is made for such a block,
  /// and in those that there are it keeps apart from longer ones.
  bool is_short(std::size_t size) const { return size <= (*this)[PageSize::medium].page_size(); }
  /// The heap that should grow for a block outside private pools. Its stream has `reserved` bytes.
  PageSize to_grow(std::size_t size, StreamIndex stream, std::size_t reserved, bool is_growing);
  /// The same on a full GPU, where the host has the rest: the one with the most idle memory.
  PageSize to_spill(std::size_t size, StreamIndex stream) const;
  /// Before that heap grows for the block, releases as much idle memory from the one that no longer
  /// grows. Never waits. Returns the bytes.
  std::size_t exchange_for(PageSize growing, std::size_t size, StreamIndex stream);

  /// Says whether a request that found no room may now be served differently.
  bool note_shortage() { return policy_.note_shortage(); }

  /// These two are as in Pool.
  void release_cached(PoolId pool);
  void set_memory_limit(std::optional<std::size_t> bytes);
  /// Whether the driver really maps pages. The first call finds out, which takes a context.
  bool pages_work();

 private:
  PageSize preferred(std::size_t size, StreamIndex stream, std::size_t reserved, bool is_growing);

  const Pool::Context context_;
  const OnFallback on_fallback_;
  std::optional<bool> pages_work_;
  std::size_t max_size_on_small_pages_ = kMaxSmallSize;
  bool has_room_for_large_pages_ = true;
  /// What a stream gets that needs more than a little.
  PageSize current_ = PageSize::medium;
  std::array<PagedHeap, kPageSizes.size()> heaps_;
  PageSizePolicy policy_{context_.statistics, heaps_.back().page_size()};
};

}  // namespace keel
