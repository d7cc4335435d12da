#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "allocator/segment_ranges.h"
#include "allocator/statistics.h"

namespace keel {

/// The pinned pool's segments, and where its blocks go in them. It makes no driver call, and the
/// caller provides the lock.
///
/// Blocks are cut by best fit, so that a buffer serves any smaller batches. Small blocks have
/// segments of their own, or one that lasts would keep a large segment from going back.
class PinnedSegments {
 public:
  struct Segment {
    Range addresses;
    SizeClass size_class{};
    DeviceId device = 0;  ///< Whose context made it.
    std::size_t used = 0;
  };

  explicit PinnedSegments(Statistics& statistics) : statistics_(statistics) {}

  /// The size of the segment to make for a block that fits none.
  static std::size_t size_for(std::size_t block_size);

  void add(const Segment& unused);
  /// False, with nothing changed, unless an unused segment starts there.
  bool remove(Address start);
  /// Smallest first.
  std::vector<Segment> unused() const;

  std::optional<Address> allocate(std::size_t size);
  void free(Range block);

 private:
  SegmentRanges& lane(SizeClass kind) { return lanes_[static_cast<std::size_t>(kind)]; }
  Segment& segment_at(Address address) { return std::prev(segments_.upper_bound(address))->second; }

  Statistics& statistics_;
  std::map<Address, Segment> segments_;
  std::array<SegmentRanges, 2> lanes_;
};

}  // namespace keel
