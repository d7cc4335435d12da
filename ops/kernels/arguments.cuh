// What a kernel is told at each launch, and so what one kernel can serve.
#pragma once

namespace keel {

constexpr int kMostBatchDimensions = 4;

/// The input or the output of a pass. Sizes and strides count its elements, real or complex.
struct Side {
  void* data;
  long long batch_strides[kMostBatchDimensions];  ///< The last is for the outermost.
  int strides[2];
  /// Along each axis. Beyond it the input is zero, and the output is not stored.
  unsigned sizes[2];
};

struct Addressing {
  Side input;
  Side output;
  unsigned lanes;  ///< The whole batch.
  /// All but the outermost, innermost first. Those that are not needed are 1.
  unsigned batch_sizes[kMostBatchDimensions - 1];
  /// The innermost size may be rounded up, to align each block's lanes. Only this many exist.
  unsigned innermost_lanes;
  /// The bin of a half spectrum, other than the first, that is real. Zero if the length is odd.
  unsigned middle_bin;
  /// Where the input is lane after lane with no gap, the bytes of each. Otherwise zero.
  unsigned dense_lane_bytes;
  unsigned blocks_ahead;  ///< How far on is the block whose input is prefetched.
};

/// Every kernel transforms forward. An inverse is that between two conjugations.
template <typename Real>
struct Gains {
  Real input_sign;  ///< For the imaginary parts.
  Real real_scale;
  Real imaginary_scale;
  Real end_gain;  ///< A further factor on the real bins of a half spectrum.
};

}  // namespace keel
