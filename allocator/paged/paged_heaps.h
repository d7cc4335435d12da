#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>

#include "allocator/paged/paged_heap.h"

namespace keel {

/// One device's two heaps, of small pages and of large ones, which all of its paged pools share.
/// The caller holds the device lock.
class PagedHeaps {
 public:
  /// Told why a device gets cudaMalloc segments in place of pages.
  using OnFallback = std::function<void(const std::string& reason)>;

  PagedHeaps(const Pool::Context& context, std::size_t small_page_size, std::size_t page_size,
             OnFallback on_fallback);

  const Pool::Context& context() const { return context_; }
  PagedHeap& operator[](SizeClass kind) { return heaps_[static_cast<int>(kind)]; }
  auto begin() { return heaps_.begin(); }
  auto end() { return heaps_.end(); }

  /// The heap that has this address.
  SizeClass class_at(Address address) const {
    return heaps_.front().owns(address) ? SizeClass::small : SizeClass::large;
  }
  /// The heap for a block of this size.
  SizeClass class_for(std::size_t size) const {
    return size <= max_size_on_small_pages_ ? SizeClass::small : SizeClass::large;
  }
  /// As in Pool.
  void set_memory_limit(std::optional<std::size_t> bytes);
  /// Whether the driver really maps pages. The first call finds out, which takes a context.
  bool pages_work();

 private:
  const Pool::Context context_;
  const OnFallback on_fallback_;
  std::optional<bool> pages_work_;
  std::size_t max_size_on_small_pages_ = kMaxSmallSize;
  std::array<PagedHeap, 2> heaps_;
};

}  // namespace keel
