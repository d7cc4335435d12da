// A convolution as two launches of one kernel: for the filters' spectra, and for the signal.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "ops/passes/schedule.h"

namespace keel {

/// Result t is the sum over j of taps[j] * signal[start + t - j], or for a correlation of
/// conj(taps[j]) * signal[start + t + j]. The signal is zero beyond its ends. No size is zero.
struct Convolution {
  bool is_complex = false;
  bool correlates = false;  ///< Its launch is then an `inverse` one.
  Precision input = Precision::float32;
  Precision filter = Precision::float32;  ///< The input's, or the working one.
  Precision output = Precision::float32;

  std::int64_t samples = 0;
  std::int64_t taps = 0;
  std::int64_t start = 0;
  std::int64_t count = 0;

  /// From the innermost, with the signal's and the taps' strides as the input's and the factors'.
  /// The elements of a row are neighbours, and the output is dense.
  std::vector<Dimension> rows;
};

/// The length of the plain transforms that do what the fused kernels leave. Each length brings its
/// own kernels, so once the signal is longer than the taps it depends on them alone.
std::int64_t plain_block_length(std::int64_t samples, std::int64_t taps);

struct ConvolutionSchedule {
  /// Nothing if the kernels cannot do it, or plain transforms would be faster. The choice of blocks
  /// does not depend on the rows.
  static std::optional<ConvolutionSchedule> of(const Convolution& convolution,
                                               std::size_t shared_bytes);

  Schedule schedule;
  /// Taps that do not fit a block are taken in parts. The output then has one more dimension,
  /// outermost and in the working precision, which the caller sums.
  std::int64_t parts = 1;
};

}  // namespace keel
