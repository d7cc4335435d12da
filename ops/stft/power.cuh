// A spectrogram's value, (|z|^2 + eps)^(power / 2), and its gradient.
#pragma once

#include "ops/stft/params.cuh"

namespace keel {

template <typename Real>
KEEL_INLINE Real energy(const StftParams& params, Complex<Real> bin) {
  return multiply_add(bin.re, bin.re, multiply_add(bin.im, bin.im, params.eps.as<Real>()));
}

template <typename Real>
KEEL_INLINE Real power_of(PowerMode mode, const StftParams& params, Complex<Real> bin) {
  const Real sum = energy(params, bin);
  if (mode == PowerMode::square) return sum;
  return mode == PowerMode::magnitude ? sqrt(sum) : pow(sum, params.power.as<Real>() / 2);
}

/// Zero on silence, which is any energy too small for its reciprocal to be finite.
template <typename Real>
KEEL_INLINE Complex<Real> power_gradient(PowerMode mode, const StftParams& params,
                                         Complex<Real> bin) {
  if (mode == PowerMode::square) return bin * Real{2};
  constexpr auto kMinNormal = static_cast<Real>(sizeof(Real) == 4 ? 0x1p-126 : 0x1p-1022);
  const Real sum = energy(params, bin);
  if (sum < kMinNormal) return {};
  if (mode == PowerMode::magnitude) return bin * rsqrt(sum);
  const Real power = params.power.as<Real>();
  return bin * pow(sum, power / 2 - 1) * power;
}

}  // namespace keel
