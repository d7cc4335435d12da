#pragma once

#include <map>
#include <optional>
#include <utility>

#include "allocator/common/free_ranges.h"
#include "runtime/driver.h"

namespace keel {

/// The free addresses of some segments. Two segments may touch, but no range lies in both.
class SegmentRanges {
 public:
  /// All of it must be free, in both cases.
  void add_segment(Range segment) {
    // The set holds offsets, which leave a gap after each segment.
    const std::size_t offset = std::exchange(next_offset_, next_offset_ + segment.size + kGap);
    offsets_[segment.start] = offset;
    starts_[offset] = segment.start;
    free_.add({offset, segment.size});
  }
  void remove_segment(Range segment) {
    take(segment);
    starts_.erase(offsets_.extract(segment.start).mapped());
  }

  /// The start of the smallest free range of at least this size.
  std::optional<Address> best_fit(std::size_t size) const {
    const std::optional<Range> fit = free_.best_fit(size);
    return fit ? std::optional(translate(starts_, fit->start)) : std::nullopt;
  }
  /// The block must lie in one of the segments.
  bool is_free(Range block) const {
    return free_.contains({translate(offsets_, block.start), block.size});
  }
  void take(Range block) { free_.remove({translate(offsets_, block.start), block.size}); }
  void give_back(Range block) { free_.add({translate(offsets_, block.start), block.size}); }

 private:
  static constexpr std::size_t kGap = 512;

  static std::size_t translate(const std::map<std::size_t, std::size_t>& bases, std::size_t place) {
    const auto [from, to] = *std::prev(bases.upper_bound(place));
    return to + (place - from);
  }

  FreeRanges free_;
  std::map<Address, std::size_t> offsets_;
  std::map<std::size_t, Address> starts_;
  std::size_t next_offset_ = 0;
};

}  // namespace keel
