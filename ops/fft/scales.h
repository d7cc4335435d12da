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

  bool operator==(const FftScaling&) const = default;
};

/// The Scales of a whole transform, whose real values may be `packed` in pairs.
Scales scales_for(Kind kind, bool packed, const FftScaling& scaling);
/// The same for one that a single pass does.
Scales scales_for(const PassShape& shape, const FftScaling& scaling);

/// What one of several passes applies of a transform's Scales. Nothing is scaled between passes, so
/// two of them give the bits that one would.
Scales share_of(Scales whole, bool is_first, bool is_last);

/// The Scales under which a kernel with a spectral functor gives `scale` times the unnormalized
/// inverse FFT of the bins, if that functor is linear.
Scales spectral_scales(const PassShape& shape, double scale);

}  // namespace keel
