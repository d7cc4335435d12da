#include "ops/fft/scales.h"

namespace keel {

Scales scales_for(Kind kind, bool packed, const FftScaling& scaling) {
  const double sign = scaling.inverse ? -1 : 1;
  const double output_sign = packed && writes_real(kind) ? -1 : sign;

  // Scaling every bin and then correcting DC and Nyquist keeps the factor off the common path.
  double interior_scale = is_onesided(kind) ? scaling.interior_scale : 1;
  if (kind == Kind::c2r && !packed) interior_scale *= 2;  // For each bin's conjugate.
  double scale = interior_scale * scaling.scale;
  if (kind == Kind::r2c && packed) scale /= 2;  // The R2C post-process doubles the bins.
  return {sign, scale, scale * output_sign, 1 / interior_scale};
}

Scales scales_for(const PassShape& shape, const FftScaling& scaling) {
  return scales_for(shape.kind, shape.algorithm(shape.real_axis()) == Algorithm::packed, scaling);
}

Scales share_of(Scales whole, bool is_first, bool is_last) {
  if (!is_first) whole.input_imag = 1;
  if (!is_last) whole.output_real = whole.output_imag = 1;
  return whole;
}

Scales spectral_scales(const PassShape& shape, double scale) {
  if (shape.kind == Kind::r2c) scale /= 2;  // The R2C post-process doubles the bins.
  // The inverse FFT ends conjugated, unless a right-angle convolution's load conjugated as well.
  return {1, scale, shape.fusion.right_angle ? scale : -scale, 1};
}

}  // namespace keel
