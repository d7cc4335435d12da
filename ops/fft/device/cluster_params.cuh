// What the planner of a cluster's two passes and their kernel share.
#pragma once

#include "ops/fft/device/four_step_params.cuh"

namespace keel {

/// A cluster takes one matrix, which is a plane or a long row. The first pass has an FFT for each
/// point of the second, and the other way round.
struct ClusterConstants {
  unsigned blocks = 1;
  unsigned first_ffts = 0;
  unsigned second_ffts = 0;
  bool is_four_step = false;
  /// Where the tables of the later passes start. A fused operator may have a third.
  unsigned second_tables = 0;
  unsigned third_tables = 0;

  bool operator==(const ClusterConstants&) const = default;
};

/// Those of a plane's passes have only `fft`. In each batch, a matrix's FFTs follow each other.
struct ClusterParams {
  FourStepParams first;
  FourStepParams second;
  unsigned matrices;
  unsigned dense_matrix_bytes;  ///< Of the input, or zero unless it is all dense.
};

}  // namespace keel
