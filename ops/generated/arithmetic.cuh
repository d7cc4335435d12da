// The operations that generated functions call, with the formulas of PyTorch's kernels.
#pragma once

#include "ops/common/complex.cuh"

namespace keel {

constexpr double kInfinity = __builtin_bit_cast(double, 0x7FF0000000000000);
constexpr double kNan = __builtin_bit_cast(double, 0x7FF8000000000000);

/// A stored value, in the type that it is computed in.
template <typename Stored>
KEEL_INLINE Stored computable(Stored value) {
  return value;
}
KEEL_INLINE float computable(float16 value) { return static_cast<float>(value); }
KEEL_INLINE float computable(bfloat16 value) { return static_cast<float>(value); }

/// The value that storing it as `Stored` would leave.
template <typename Stored>
KEEL_INLINE float rounded(float value) {
  return computable(Stored(value));
}

/// `index` lies in [0, size), and `shift` too.
KEEL_INLINE int rolled(int index, int shift, int size) {
  return index < size - shift ? index + shift : index - (size - shift);
}

KEEL_INLINE bool is_within(int index, int start, int end) {
  return static_cast<unsigned>(index) - static_cast<unsigned>(start) <
         static_cast<unsigned>(end - start);
}

/// Like `minimum`, it gives NaN if either is NaN.
template <typename Real>
KEEL_INLINE Real maximum(Real a, Real b) {
  return a > b || a != a ? a : b;
}
template <typename Real>
KEEL_INLINE Real minimum(Real a, Real b) {
  return a < b || a != a ? a : b;
}

template <typename Real>
KEEL_INLINE Complex<Real> operator-(Complex<Real> a) {
  return {-a.re, -a.im};
}

template <typename Real>
KEEL_INLINE Real reciprocal(Real a) {
  return quotient(Real{1}, a);
}

/// By Smith's algorithm (1962), which squares nothing and so does not overflow early.
template <typename Real>
KEEL_INLINE Complex<Real> operator/(Complex<Real> a, Complex<Real> b) {
  const bool is_wide = fabs(b.re) >= fabs(b.im);
  const Real large = is_wide ? b.re : b.im;
  const Real small = is_wide ? b.im : b.re;
  const Real ratio = large == 0 ? 0 : quotient(small, large);
  const Real scale = reciprocal(large == 0 ? 0 : large + small * ratio);
  return (is_wide ? Complex<Real>{a.re + a.im * ratio, a.im - a.re * ratio}
                  : Complex<Real>{a.re * ratio + a.im, a.im * ratio - a.re}) *
         scale;
}

/// The same for a divisor whose imaginary part is zero, with one division less.
template <typename Real>
KEEL_INLINE Complex<Real> divided_by_real(Complex<Real> a, Real b) {
  const Real ratio = b < 0 ? -Real{} : Real{};
  return Complex<Real>{a.re + a.im * ratio, a.im - a.re * ratio} * reciprocal(b == 0 ? 0 : b);
}

KEEL_INLINE double magnitude(Complex<double> a) { return hypot(a.re, a.im); }

/// `hypot` without its branch. A power of two keeps the squares in range.
KEEL_INLINE float magnitude(Complex<float> a) {
  const float larger = fmax(fabs(a.re), fabs(a.im));
  const float scale = larger > 0x1p50F ? 0x1p-80F : larger < 0x1p-50F ? 0x1p100F : 1;
  const float back = larger > 0x1p50F ? 0x1p80F : larger < 0x1p-50F ? 0x1p-100F : 1;
  const Complex<float> scaled = a * scale;
  return isinf(larger) ? larger : square_root(scaled.re * scaled.re + scaled.im * scaled.im) * back;
}

template <typename Real>
KEEL_INLINE Complex<Real> unit_phasor(Complex<Real> a) {
  const Real size = magnitude(a);
  return size == 0 ? Complex<Real>{} : Complex<Real>{quotient(a.re, size), quotient(a.im, size)};
}

template <typename Real>
KEEL_INLINE Complex<Real> from_polar(Real size, Real angle) {
  return {size * cos(angle), size * sin(angle)};
}

template <typename Real>
KEEL_INLINE Complex<Real> complex_exp(Complex<Real> a) {
  // A magnitude that overflows can have parts that do not, so it is applied as two roots.
  const bool is_large = a.re > (sizeof(Real) == sizeof(float) ? 87 : 708);
  const Real factor = exp(is_large ? a.re / 2 : a.re);
  const Complex<Real> result = from_polar(factor, a.im) * (is_large ? factor : 1);
  // On the real axis, an overflow must not make the imaginary part NaN.
  return {result.re, a.im == 0 ? a.im : result.im};
}

}  // namespace keel
