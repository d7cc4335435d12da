#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "allocator/paged/free_ranges.h"
#include "allocator/paged/page_table.h"
#include "allocator/paged/placement.h"

namespace keel {

/// Blocks that may share a page: those of one stream and of similar size.
struct Lane {
  StreamId stream{};
  int index = 0;

  bool operator<(const Lane& other) const {
    return std::pair(stream, index) < std::pair(other.stream, other.index);
  }
};

/// Blocks on pages of one size.
///
/// Each page belongs to one lane, whose free ranges are exactly the unused bytes of its pages, at
/// their homes. So a hit is a best fit among ranges that are already backed. A miss brings idle
/// pages together from wherever they are, and creates only as many as it still lacks.
class PagedHeap {
 public:
  PagedHeap(const Pool::Context& context, SizeClass size_class, std::size_t page_size);

  // These keep the promises of Pool's methods of the same names.
  std::optional<Address> reuse(std::size_t size, Lane lane);
  std::optional<Address> allocate(std::size_t size, Lane lane, std::size_t allowance);
  void free(Address block, std::size_t size, Lane lane);
  void add_peer(DeviceId peer) { table_.add_peer(peer); }
  bool has_cached() const;
  void release_cached();

 private:
  /// Past this many aliases, the oldest go as their fences pass.
  std::size_t alias_cap() const;
  void catch_up_with_streams(StreamId stream);
  bool can_take(const Page& page, StreamId stream) const;
  std::vector<SlotSurvey> survey(Lane lane, std::size_t size);
  std::vector<Page*> spare_pages(StreamId stream);
  bool gather_pages(const Placement& placement, std::vector<Page*> spare, Lane lane,
                    std::size_t allowance);
  FreeRanges& ranges_holding(const Page& page);
  Address occupy(std::size_t offset, std::size_t size);
  void set_used(Page& page, std::size_t used);

  template <typename Action>
  void for_each_page(std::size_t offset, std::size_t size, Action action);

  const Pool::Context context_;
  const SizeClass size_class_;
  const std::size_t page_size_;
  PageTable table_;
  std::map<Lane, FreeRanges> lanes_;
};

}  // namespace keel
