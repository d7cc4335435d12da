#pragma once

#include "ops/common/complex.cuh"

namespace keel {

/// The factors of Bluestein's algorithm, which turns a transform of any `length` into a cyclic
/// convolution of `points` values.
struct Chirp {
  unsigned length;
  unsigned inputs;  ///< Of the transform. A one-sided spectrum has fewer than its length.
  unsigned outputs;
  unsigned points;

  template <typename Real>
  constexpr Complex<Real> at(long long j) const {
    return root_of_unity<Real>(j * j % (2LL * length), 2LL * length);
  }

  /// The convolution's filter is the conjugate chirp. It goes forward as far as the output, and
  /// wraps around backward as far as the input.
  template <typename Real>
  constexpr Complex<Real> tap(unsigned index) const {
    if (index < outputs) return conjugate(at<Real>(index));
    return points - index < inputs ? conjugate(at<Real>(points - index)) : Complex<Real>{};
  }
};

}  // namespace keel
