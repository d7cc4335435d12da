// The conjugate pairs of a real FFT, within the registers of two butterflies.
//
// Of m butterflies that end an FFT or start its inverse, number j has the bins j + r m. Their
// mirror images are all in number m - j, so a thread that takes both needs nothing from another.
// Numbers 0 and m / 2 are their own mirror images, and go together.
#pragma once

#include "ops/common/complex.cuh"

namespace keel {

/// Moves two butterflies' values between their natural order and that of `Stage::paired_bin`.
/// Every index is a constant, so this takes one select for each value.
template <typename Real>
struct MirroredButterflies {
  using Value = Complex<Real>;

  Value* values;  ///< Those of butterfly j, and then those of m - j.
  unsigned radix;
  bool is_first;  ///< They are 0 and m / 2.
  /// Butterfly 0 has one more bin than points: the Nyquist bin takes a place in its pairs, and this
  /// holds the bin that is its own mirror image.
  Value& middle;

  /// The Nyquist bin starts as a copy of point 0.
  KEEL_INLINE void to_pairs() const {
    if (is_first) middle = values[radix / 2];
    KEEL_UNROLL
    for (unsigned r = radix / 2; r < radix; ++r) exchange(r, values[(r + 1) % radix]);
  }

  KEEL_INLINE void from_pairs() const {
    KEEL_UNROLL
    for (unsigned r = radix - 1; r >= radix / 2; --r) {
      exchange(r, r == radix / 2 ? middle : values[r - 1]);
    }
  }

 private:
  KEEL_INLINE void exchange(unsigned r, Value neighbour) const {
    const Value own = values[r];
    const Value other = values[radix + r];
    values[r] = chosen(neighbour, other);
    values[radix + r] = chosen(other, own);
  }

  KEEL_INLINE Value chosen(Value if_first, Value otherwise) const {
    return {is_first ? if_first.re : otherwise.re, is_first ? if_first.im : otherwise.im};
  }
};

}  // namespace keel
