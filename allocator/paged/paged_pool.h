#pragma once

#include "allocator/paged/paged_heap.h"
#include "allocator/pool.h"

namespace keel {

/// The `paged` strategy. Addresses are free and only physical pages cost, so a page that no block
/// uses can serve any later block, of any size and on any stream.
///
/// Small blocks have the driver's smallest pages, so that a small program holds little. The rest
/// have larger ones, because the driver's cost follows the number of pages and not their size.
class PagedPool final : public Pool {
 public:
  static constexpr std::size_t kDefaultPageSize = 16_MiB;

  /// Throws InvalidArgument if the card has no virtual memory, or cannot make such pages.
  PagedPool(const Context& context, std::size_t page_size);
  static Factory factory(std::size_t page_size = kDefaultPageSize);

  std::optional<Address> reuse(std::size_t size, StreamId stream) override;
  std::optional<Address> allocate(std::size_t size, StreamId stream,
                                  std::size_t allowance) override;
  void free(Address block, std::size_t size, StreamId stream) override;
  void add_peer(DeviceId peer) override;
  bool has_cached() const override;
  void release_cached() override;

 private:
  PagedHeap& heap_for(std::size_t size);
  Lane lane_for(std::size_t size, StreamId stream) const;

  const std::size_t page_size_;
  PagedHeap small_;
  PagedHeap large_;
};

}  // namespace keel
