// What the convolution's planner and its kernel share.
#pragma once

#include "ops/fft/device/params.cuh"

namespace keel {

/// The passes over a segment that no block holds. See four_step.cuh.
enum class ConvPass { forward, product, inverse };

/// What a convolution kernel is compiled for.
struct ConvConstants {
  bool is_complex = false;
  unsigned points = 0;  ///< Of a segment.
  int delays = 0;  ///< The earlier windows that DelayLineKernel multiplies by later partitions.
  ConvPass pass = ConvPass::forward;
  /// Where a pass's tables have the weights of a real segment's first column, and then those of
  /// its first row.
  unsigned weights = 0;
};

/// Each FFT of the batch is one overlap-save *segment* of a row. The batch's innermost dimension
/// counts a row's segments, and the next counts the partitions of a long filter. The input and the
/// output have no stride for the segments, and their sizes are those of whole rows.
struct ConvParams {
  FftParams fft;
  StridedTensor spectra;  ///< Of the filters, in the working precision.
  Divisor segments;       ///< In each row.
  Divisor partitions;     ///< Of each filter.
  int origin;             ///< The sample at which a row's first segment starts.
  int hop;                ///< From one segment to the next, and so the results of each.
  int partition_hop;      ///< How far each further partition moves a segment's input.
  int segment_samples;    ///< The samples that a segment reads.
  int discarded;          ///< The wrapped-around results that come before those it writes.
  /// The input is in the working precision, though the kernel is compiled for a 16-bit one.
  bool input_is_wide;
  /// The input is the filters, and the kernel only writes their spectra.
  bool transforms_filters;

  /// For each FFT of the batch: its matrix between separate passes or, for a delay line, the
  /// spectra of all its windows but the last.
  void* scratch;

  // For DelayLineKernel, whose batch has neither segments nor partitions.
  int steps;          ///< The windows of each row.
  int first_segment;  ///< That of the first window. It may lie outside the row's results.
  int segment_step;   ///< 1 or -1.
};

}  // namespace keel
