// Complex arithmetic for kernels and for the host code that fills their tables.
#pragma once

namespace keel {

template <typename Real>
struct alignas(2 * sizeof(Real)) Complex {
  Real re;
  Real im;
};

/// a * b + c. Kernels are compiled without contraction, so this is their only fused multiply-add,
/// and every kernel rounds alike whatever code surrounds its arithmetic.
template <typename Real>
inline Real multiply_add(Real a, Real b, Real c) {
#ifdef __CUDA_ARCH__
  return fma(a, b, c);
#else
  return a * b + c;
#endif
}
template <typename Real>
inline Complex<Real> multiply_add(Complex<Real> a, Real b, Complex<Real> c) {
  return {multiply_add(a.re, b, c.re), multiply_add(a.im, b, c.im)};
}

template <typename Real>
constexpr Complex<Real> operator+(Complex<Real> a, Complex<Real> b) {
  return {a.re + b.re, a.im + b.im};
}
template <typename Real>
constexpr Complex<Real> operator-(Complex<Real> a, Complex<Real> b) {
  return {a.re - b.re, a.im - b.im};
}
template <typename Real>
inline Complex<Real> operator*(Complex<Real> a, Complex<Real> b) {
  return {multiply_add(a.re, b.re, -(a.im * b.im)), multiply_add(a.re, b.im, a.im * b.re)};
}
template <typename Real>
constexpr Complex<Real> operator*(Complex<Real> a, Real b) {
  return {a.re * b, a.im * b};
}
template <typename Real>
constexpr Complex<Real> conjugate(Complex<Real> a) {
  return {a.re, -a.im};
}
template <typename Real, typename Stored>
constexpr Complex<Real> widened(Complex<Stored> a) {
  return {static_cast<Real>(a.re), static_cast<Real>(a.im)};
}
/// Multiplies by -i.
template <typename Real>
constexpr Complex<Real> times_minus_i(Complex<Real> a) {
  return {a.im, -a.re};
}

/// Replaces a and b by a + w b and a - w b, in six instructions: the second is 2 a less the first.
template <typename Real>
inline void add_and_subtract(Complex<Real>& a, Complex<Real>& b, Complex<Real> w) {
  const Complex<Real> sum =
      multiply_add(Complex<Real>{-b.im, b.re}, w.im, multiply_add(b, w.re, a));
  b = multiply_add(a, Real{2}, Complex<Real>{-sum.re, -sum.im});
  a = sum;
}

/// exp(-2 pi i k / n), for constants and tables. The series needs only an eighth of a turn, and the
/// rest is exact symmetry.
template <typename Real>
constexpr Complex<Real> root_of_unity(long long k, long long n) {
  const long long quarters = (8 * k + n) / (2 * n);
  const double angle =
      1.57079632679489661923 * (static_cast<double>(4 * k - quarters * n) / static_cast<double>(n));
  double cosine = 1;
  double sine = 1;
  for (int power = 18; power > 0; power -= 2) {
    cosine = 1 - cosine * (angle * angle / (power * (power - 1)));
    sine = 1 - sine * (angle * angle / (power * (power + 1)));
  }
  Complex<Real> root{static_cast<Real>(cosine), static_cast<Real>(-sine * angle)};
  for (long long turn = 0; turn < quarters % 4; ++turn) root = times_minus_i(root);
  return root;
}

}  // namespace keel
