#pragma once

#include "ops/fft/device/four_step_params.cuh"

namespace keel {

/// Writes the tables of Bluestein's algorithm for a length at which the host would be too slow.
template <typename Real>
struct ChirpKernel {
  using Params = ChirpParams;

  KEEL_INLINE static void run(const Params& params) {
    const unsigned index = blockIdx.x * Params::kThreads + threadIdx.x;
    const Chirp& chirp = params.shape;
    if (index < chirp.length)
      static_cast<Complex<Real>*>(params.chirp)[index] = chirp.at<Real>(index);
    if (index < chirp.points)
      static_cast<Complex<Real>*>(params.taps)[index] = chirp.tap<Real>(index);
  }
};

}  // namespace keel
