#include "ops/fft/scales.h"

namespace keel {

Scales scales_for(const PassShape& shape, const FftScaling& scaling, bool is_last) {
  const bool packed = shape.algorithm(shape.real_axis()) == Algorithm::packed;
  const double sign = scaling.inverse ? -1 : 1;
  const double output_sign = packed && writes_real(shape.kind) ? -1 : sign;

  const bool has_bins = shape.is_four_step() ? shape.is_hermitian() : is_onesided(shape.kind);
  // Scaling every bin and then correcting DC and Nyquist keeps the factor off the common path.
  double interior_scale = has_bins ? scaling.interior_scale : 1;
  if (shape.kind == Kind::c2r && !packed) interior_scale *= 2;  // For each bin's conjugate.
  double scale = interior_scale * (is_last ? scaling.scale : 1);
  if (shape.kind == Kind::r2c && packed) scale /= 2;  // The R2C post-process doubles the bins.
  return {sign, scale, scale * output_sign, 1 / interior_scale};
}

Scales spectral_scales(const PassShape& shape, double scale) {
  if (shape.kind == Kind::r2c) scale /= 2;  // The R2C post-process doubles the bins.
  // The inverse FFT ends conjugated, unless a right-angle convolution's load conjugated as well.
  return {1, scale, shape.fusion.right_angle ? scale : -scale, 1};
}

}  // namespace keel
