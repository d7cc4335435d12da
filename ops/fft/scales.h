#pragma once

#include "ops/fft/device/params.cuh"
#include "ops/fft/pass_shape.h"

namespace keel {

/// A transform's direction and scale. They are kernel parameters, so no plan depends on them.
struct FftScaling {
  bool inverse = false;
  double scale = 1;
  /// A further factor on the bins of a one-sided spectrum other than DC and Nyquist.
  double interior_scale = 1;
};

/// The Scales of one pass of a transform. Only the last pass applies `scaling.scale`.
Scales scales_for(const PassShape& shape, const FftScaling& scaling, bool is_last = true);

/// The Scales under which a kernel with a spectral functor gives `scale` times the unnormalized
/// inverse FFT of the bins, if that functor is linear.
Scales spectral_scales(const PassShape& shape, double scale);

}  // namespace keel
