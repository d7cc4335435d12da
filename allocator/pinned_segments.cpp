#include "allocator/pinned_segments.h"

#include <algorithm>

#include "allocator/rounding.h"

namespace keel {
namespace {

constexpr std::size_t kSmallSegment = 2_MiB;

}  // namespace

std::size_t PinnedSegments::size_for(std::size_t block_size) {
  return size_class(block_size) == SizeClass::small ? kSmallSegment
                                                    : round_slightly(block_size, kAlignment);
}

void PinnedSegments::add(const Segment& unused) {
  segments_[unused.addresses.start] = unused;
  lane(unused.size_class).add_segment(unused.addresses);
  statistics_.take(unused.size_class, unused.addresses.size);
  ++statistics_.totals.maps;
}

bool PinnedSegments::remove(Address start) {
  const auto found = segments_.find(start);
  if (found == segments_.end() || found->second.used > 0) return false;
  const Segment segment = segments_.extract(found).mapped();
  lane(segment.size_class).remove_segment(segment.addresses);
  statistics_.give_back(segment.size_class, segment.addresses.size);
  ++statistics_.totals.unmaps;
  return true;
}

std::vector<PinnedSegments::Segment> PinnedSegments::unused() const {
  std::vector<Segment> found;
  for (const auto& [start, segment] : segments_) {
    if (segment.used == 0) found.push_back(segment);
  }
  std::ranges::stable_sort(found, {}, [](const Segment& one) { return one.addresses.size; });
  return found;
}

std::optional<Address> PinnedSegments::allocate(std::size_t size) {
  SegmentRanges& ranges = lane(size_class(size));
  const std::optional<Address> fit = ranges.best_fit(size);
  if (!fit) return std::nullopt;
  ranges.take({*fit, size});
  segment_at(*fit).used += size;
  return fit;
}

void PinnedSegments::free(Range block) {
  lane(size_class(block.size)).give_back(block);
  segment_at(block.start).used -= block.size;
}

}  // namespace keel
