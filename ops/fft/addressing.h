// From a pass's dimensions to its kernel's parameters. The dimensions start with its axes.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "ops/fft/device/params.cuh"
#include "ops/fft/pass_shape.h"
#include "ops/fft/problem.h"

namespace keel {

/// How far apart a dimension's elements are. A dimension that is expanded or has one element says
/// nothing of order, and counts as outermost.
std::int64_t input_spacing(const Dimension& dimension);
std::int64_t output_spacing(const Dimension& dimension);

/// How a pass over the first `axes` dimensions finds the tensor that `spacing` describes.
Access access_to(std::span<const Dimension> dimensions, int axes, Precision precision,
                 bool centered, std::int64_t (*spacing)(const Dimension&));

/// The same access along the axis, if only a few FFTs lie side by side and an axis comes next.
Access interleaved(Access access, std::span<const Dimension> dimensions, int axes,
                   std::int64_t (*spacing)(const Dimension&));

/// Whether a block of this shape should take all its interleaved FFTs, which it may not hold.
bool suits_interleaving(const PassShape& shape, std::size_t shared_bytes);

/// Sorts a batch from the innermost dimension, so that it coalesces best.
void sort_batch(const PassShape& shape, std::span<Dimension> batch);
/// Dimensions that step evenly into each other become one, and those with one element go.
std::span<Dimension> merge_batch(std::span<Dimension> batch);

/// As in FftParams.
unsigned nyquist_bin(const PassShape& shape);

enum class BatchOrder {
  best,      ///< Whichever coalesces best.
  as_given,  ///< Innermost first, for functors that read a meaning into an FFT's index.
};

/// Why a planner refuses when `make_params` gives nothing.
constexpr const char* kTooScattered = "the batch is too large or too scattered for Keel's kernels";

/// The sizes and strides of a pass, or nothing if a kernel cannot index them. The pointers and the
/// scales are left unset. The batch's dimensions are used as scratch.
///
/// @param operand If not null, it receives the layout that the `operand_stride`s describe.
std::optional<FftParams> make_params(const PassShape& shape, std::span<Dimension> dimensions,
                                     BatchOrder order = BatchOrder::best,
                                     StridedTensor* operand = nullptr);

}  // namespace keel
