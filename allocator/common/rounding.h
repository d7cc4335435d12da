#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>

#include "runtime/units.h"

namespace keel {

/// Every block starts at a multiple of this, and its size is rounded up to one.
constexpr std::size_t kAlignment = 512;

/// The size of the block that a request gets. Coarser sizes waste more, and recur more often.
class Rounding {
 public:
  static constexpr std::size_t kDefaultUnit = 4096;
  static constexpr int kDefaultCutoff = 24;

  /// To a multiple of kAlignment.
  Rounding() = default;
  /// To a multiple of `unit`, a power of two, and above 2 MiB to a multiple of that too.
  static Rounding naive(std::size_t unit) { return {Kind::multiples, unit, 2_MiB}; }
  /// To a power of two from `min_size` up to 2^`cutoff`, and above that to a multiple of it.
  static Rounding round(std::size_t min_size, int cutoff) {
    return {Kind::powers, min_size, std::size_t{1} << cutoff};
  }

  std::size_t operator()(std::size_t size) const {
    if (kind_ == Kind::aligned) [[likely]]
      return round_up(size, kAlignment);
    size = kind_ == Kind::multiples ? round_up(size, unit_) : std::max(size, unit_);
    if (size > large_unit_) return round_up(size, large_unit_);
    return kind_ == Kind::powers ? std::bit_ceil(size) : size;
  }

 private:
  enum class Kind { aligned, multiples, powers };

  Rounding(Kind kind, std::size_t unit, std::size_t large_unit)
      : kind_(kind), unit_(unit), large_unit_(large_unit) {}

  Kind kind_ = Kind::aligned;
  std::size_t unit_ = 0;
  std::size_t large_unit_ = 0;
};

/// Rounds up by less than a sixteenth, so that buffers of nearly the same size are of one size.
constexpr std::size_t round_slightly(std::size_t size, std::size_t min_unit) {
  return round_up(size, std::max(std::bit_floor(size) / 16, min_unit));
}

}  // namespace keel
