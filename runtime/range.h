#pragma once

#include <cstddef>

namespace keel {

/// A run of bytes: addresses, offsets or physical memory.
struct Range {
  std::size_t start = 0;
  std::size_t size = 0;

  std::size_t end() const { return start + size; }
  bool overlaps(const Range& other) const { return start < other.end() && other.start < end(); }
  bool contains(const Range& other) const { return start <= other.start && other.end() <= end(); }
  bool operator==(const Range&) const = default;
};

}  // namespace keel
