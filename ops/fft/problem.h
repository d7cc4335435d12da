#pragma once

#include <cstdint>
#include <vector>

#include "ops/common/kind.h"
#include "ops/fft/fusion.h"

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
  std::int64_t operand_stride = 0;  ///< In a third tensor that a fused operator reads, if any.

  bool operator==(const Dimension&) const = default;
};

/// A transform as the planner sees it. No size is zero.
struct Problem {
  Kind kind = Kind::c2c;
  Precision input = Precision::float32;  ///< The two have one working precision.
  Precision output = Precision::float32;
  /// Point 0 of each axis is in its middle, in both. Then nothing is padded, cropped or one-sided.
  bool centered = false;
  /// In any order, except that a one-sided kind halves the last that has a length.
  std::vector<Dimension> dimensions;
  /// A fused problem has one transformed dimension, and is never split into several passes.
  Fusion fusion{};

  bool operator==(const Problem&) const = default;
};

}  // namespace keel
