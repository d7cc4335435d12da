#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <set>

#include "allocator/common/rounding.h"
#include "runtime/driver.h"

namespace keel {

/// Free addresses, kept as a buddy allocator keeps them: every range is a power of two of at least
/// kAlignment bytes, and starts at a multiple of its size from the start of its segment.
class BuddyRanges {
 public:
  /// Memory joins and leaves in ranges of this size.
  static constexpr std::size_t kChunk = 2_MiB;

  void add_chunk(Address start) { free_of(kChunk).insert(start); }
  /// All of it must be free.
  void remove_chunk(Address start) { free_of(kChunk).erase(start); }

  /// The lowest of the smallest free ranges that can hold `size`, halved for as long as it still
  /// can.
  std::optional<Range> take(std::size_t size) {
    size = std::bit_ceil(std::max(size, kAlignment));
    std::size_t found = size;
    while (found <= kChunk && free_of(found).empty()) found *= 2;
    if (found > kChunk) return std::nullopt;
    const Address start = free_of(found).extract(free_of(found).begin()).value();
    for (found /= 2; found >= size; found /= 2) free_of(found).insert(start + found);
    return Range{start, size};
  }

  /// Takes back what `take` gave, which lies in the segment that starts at `segment`.
  void give_back(Range range, Address segment) {
    while (range.size < kChunk) {
      const Address buddy = segment + ((range.start - segment) ^ range.size);
      if (free_of(range.size).erase(buddy) == 0) break;
      range = {std::min(range.start, buddy), 2 * range.size};
    }
    free_of(range.size).insert(range.start);
  }

 private:
  std::set<Address>& free_of(std::size_t size) {
    return free_[std::countr_zero(size / kAlignment)];
  }

  std::array<std::set<Address>, std::bit_width(kChunk / kAlignment)> free_;
};

}  // namespace keel
