// What the DCT's planner and its kernel share.
#pragma once

#include "ops/fft/device/params.cuh"

namespace keel {

/// What a DCT kernel is compiled for.
struct DctConstants {
  int type = 2;
  unsigned fft_length = 0;  ///< In real or complex samples, before any packing or padding.
  bool packed = false;      ///< Each point of the FFT is two real samples.
  unsigned phases = 0;      ///< Where the phase factors start in the kernel's tables.
};

struct DctParams {
  FftParams fft;
  Scalar input_edge;  ///< A factor on the first input value, and for type 1 on the last too.
  Scalar output_edge;
};

}  // namespace keel
