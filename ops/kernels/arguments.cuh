// What a kernel is told at each launch, and so what one kernel can serve.
#pragma once

#include "divisor.cuh"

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

/// What lies beyond the ends of a signal. Each mode maps those places linearly into it.
struct Padding {
  int slope;
  int before;
  int after;

  /// Outside the signal still, if it is padded with zeros.
  constexpr int source(int index, int size) const {
    // Both are computed, since a branch would keep a thread's loads from going out together.
    const int early = before + slope * index;
    const int late = after + slope * (index - size);
    const int outside = index < 0 ? early : late;
    return static_cast<unsigned>(index) < static_cast<unsigned>(size) ? index : outside;
  }
};

/// How the rows of a signal are cut into lanes, which are frames or a convolution's blocks. These
/// are the innermost dimension of the batch. The signal's side has no stride for them, and its
/// size is that of a whole row.
struct Cutting {
  Divisor pieces;  ///< In each row.
  int origin;      ///< The sample at which the first begins.
  int hop;

  const void* window;  ///< As long as a frame, in the working precision, and aligned for pairs.
  Padding padding;
  Divisor runs;     ///< The blocks that add each row's frames.
  unsigned rounds;  ///< That each of them makes.
  bool normalizes;  ///< Each sum is divided by that of the squared windows over it.
  /// If not null, it takes the sums that fall in each row's padding: `-origin` at each end.
  void* margins;

  Divisor parts;  ///< Of a long filter. They are the next dimension of the batch.
  int part_hop;
  int taken;          ///< The samples that a block reads.
  int dropped;        ///< The results before those that it writes.
  bool reads_wide;    ///< The input is in the working precision, though the kernel is for 16 bits.
  bool makes_filter;  ///< It stops halfway, and stores the spectrum as the factors.
};

struct Addressing {
  Side input;
  Side output;
  Side factors;  ///< For the bins: a filter's spectrum, or a spectrogram's gradient.
  Cutting cutting;
  unsigned lanes;  ///< The whole batch.
  /// All but the outermost, innermost first. Those that are not needed are 1.
  Divisor batch_sizes[kMostBatchDimensions - 1];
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
  Real power;     ///< This and the next are a spectrogram's.
  Real eps;
  Real input_edge;  ///< On a cosine transform's first value, and for type 1 on its last too.
  Real output_edge;
};

}  // namespace keel
