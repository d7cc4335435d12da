#pragma once

#include <cstdint>
#include <vector>

#include "ops/kernels/fusion.cuh"
#include "ops/kind.h"

namespace keel {

/// One dimension of a transform's input and output. Strides count elements, real or complex.
struct Dimension {
  /// Of the transform along it, and zero if it belongs to the batch. A shorter input is padded with
  /// zeros, and a shorter output cropped.
  std::int64_t length = 0;
  std::int64_t input_size = 0;
  std::int64_t output_size = 0;
  std::int64_t input_stride = 0;
  std::int64_t output_stride = 0;
  std::int64_t factor_stride = 0;  ///< Where a signal operator has a third array.
};

/// A transform as the planner sees it. No size is zero.
struct Problem {
  Kind kind = Kind::complex_to_complex;
  Precision input = Precision::float32;  ///< The two have one working precision.
  Precision output = Precision::float32;
  /// Point 0 of each axis is in its middle, in both. Then nothing is padded, cropped or one-sided.
  bool centered = false;
  /// In any order, except that a one-sided kind halves the last that has a length.
  std::vector<Dimension> dimensions;
  /// A cosine transform has one axis, of real values in and out. The kind and the length are those
  /// of the Fourier transform inside it.
  Role role = Role::transform;
};

}  // namespace keel
