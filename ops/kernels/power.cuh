// A spectrogram's value, (|z|^2 + eps)^(power / 2), and its gradient.
#pragma once

#include "arguments.cuh"
#include "complex.cuh"
#include "fusion.cuh"

namespace keel {

template <typename Real>
KEEL_INLINE Real energy(const Gains<Real>& gains, Complex<Real> bin) {
  return bin.re * bin.re + bin.im * bin.im + gains.eps;
}

template <typename Real>
KEEL_INLINE Real power_of(Law law, const Gains<Real>& gains, Complex<Real> bin) {
  const Real sum = energy(gains, bin);
  if (law == Law::square) return sum;
  return law == Law::magnitude ? sqrt(sum) : pow(sum, gains.power / 2);
}

/// Zero on silence, which is whatever is too faint for its reciprocal to be finite.
template <typename Real>
KEEL_INLINE Complex<Real> power_gradient(Law law, const Gains<Real>& gains, Complex<Real> bin) {
  if (law == Law::square) return bin * Real{2};
  constexpr auto kLeastNormal = static_cast<Real>(sizeof(Real) == 4 ? 0x1p-126 : 0x1p-1022);
  const Real sum = energy(gains, bin);
  if (sum < kLeastNormal) return {};
  if (law == Law::magnitude) return bin * rsqrt(sum);
  return bin * pow(sum, gains.power / 2 - 1) * gains.power;
}

}  // namespace keel
