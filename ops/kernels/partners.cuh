// Between a half spectrum and the transform of real values that were packed in pairs. Points k and
// `points` - k are partners: each of the two bins needs both.
#pragma once

#include "arguments.cuh"
#include "complex.cuh"
#include "power.cuh"
#include "step.cuh"

namespace keel {

/// A real signal has no imaginary part in these bins, whatever the input or the rounding says.
template <typename Real>
KEEL_INLINE Complex<Real> as_end_bin(const Gains<Real>& gains, Complex<Real> value) {
  return {value.re * gains.end_gain, 0};
}

template <typename Real>
struct Partners {
  const Gains<Real>& gains;
  Complex<Real> root;
  bool are_ends;  ///< k is 0.
  Complex<Real>& low;
  Complex<Real>& high;

  /// It gives twice the bins.
  KEEL_INLINE void untangle() const {
    combine();
    mend_ends();
  }

  KEEL_INLINE void tangle() const {
    mend_ends();
    combine();
  }

  /// With the spectrogram's gradient at each. The adjoint of a real transform has that transform's
  /// scale, so one gain serves both ways.
  KEEL_INLINE void reweigh(Law law, Real at_low, Real at_high) const {
    combine();
    low = conjugate(power_gradient(law, gains, low * gains.real_scale) * at_low);
    high = conjugate(power_gradient(law, gains, high * gains.real_scale) * at_high);
    tangle();
  }

 private:
  KEEL_INLINE void combine() const {
    const Complex<Real> sum = low + conjugate(high);
    const Complex<Real> turned = quarter_turn((low - conjugate(high)) * root);
    low = sum + turned;
    high = conjugate(sum - turned);
  }

  KEEL_INLINE void mend_ends() const {
    if (!are_ends) return;
    low = as_end_bin(gains, low);
    high = as_end_bin(gains, high);
  }
};

}  // namespace keel
