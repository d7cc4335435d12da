#pragma once

#include "ops/fft/device/params.cuh"

namespace keel {

/// Converts between the one-sided spectrum of 2n real values and the n-point FFT of those values
/// packed in pairs. Bins k and n - k each need both points k and n - k, so they go together.
template <typename Real>
struct ConjugatePair {
  const RoundedScales<Real>& scales;
  Complex<Real> twiddle;
  bool is_edge;  ///< k is 0, so the bins are DC and Nyquist.
  Complex<Real>& low;
  Complex<Real>& high;

  /// The results are twice the bins. The output's scale makes up for it.
  KEEL_INLINE void r2c_post() const {
    combine();
    scale_edges();
  }

  KEEL_INLINE void c2r_pre() const {
    scale_edges();
    combine();
  }

  /// The R2C post-process, a spectral functor on each bin, and the C2R pre-process.
  template <typename Spectral, typename Operand>
  KEEL_INLINE void apply(const Spectral& spectral, const Operand& low_operand,
                         const Operand& high_operand) const {
    combine();
    low = conjugate(spectral.apply(low, low_operand));
    high = conjugate(spectral.apply(high, high_operand));
    c2r_pre();
  }

 private:
  /// The arithmetic that the two directions share.
  KEEL_INLINE void combine() const {
    Complex<Real> difference = low - conjugate(high);
    low = low + conjugate(high);
    add_and_subtract(low, difference, times_minus_i(twiddle));
    high = conjugate(difference);
  }

  KEEL_INLINE void scale_edges() const {
    if (!is_edge) return;
    low = scales.on_edge_bin(low);
    high = scales.on_edge_bin(high);
  }
};

}  // namespace keel
