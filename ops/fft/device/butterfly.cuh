// Butterflies: the small DFTs that one thread computes in registers. Every loop is unrolled, so
// that each index, and each choice that depends on one, is a constant.
#pragma once

#include "ops/common/complex.cuh"
#include "ops/fft/device/radix.cuh"

namespace keel {

/// The first `Count` of the Nth roots of unity.
template <typename Real, int N, int Count = N>
struct Roots {
  constexpr Roots() {
    for (int k = 0; k < Count; ++k) values[k] = root_of_unity<Real>(k, N);
  }
  Complex<Real> values[Count] = {};
};

/// Pairs point j with point N - j, which halves the products and makes them real.
template <int N, typename Real>
KEEL_INLINE void prime_butterfly(Complex<Real>* values) {
  constexpr Roots<Real, N> roots;
  constexpr int half = N / 2;
  const Complex<Real> first = values[0];
  Complex<Real> sums[half];
  Complex<Real> differences[half];
  KEEL_UNROLL
  for (int j = 0; j < half; ++j) {
    sums[j] = values[j + 1] + values[N - 1 - j];
    differences[j] = values[j + 1] - values[N - 1 - j];
    values[0] = values[0] + sums[j];
  }
  KEEL_UNROLL
  for (int k = 1; k <= half; ++k) {
    Complex<Real> even = multiply_add(sums[0], roots.values[k].re, first);
    Complex<Real> odd = differences[0] * roots.values[k].im;
    KEEL_UNROLL
    for (int j = 1; j < half; ++j) {
      even = multiply_add(sums[j], roots.values[(j + 1) * k % N].re, even);
      odd = multiply_add(differences[j], roots.values[(j + 1) * k % N].im, odd);
    }
    values[k] = even - times_minus_i(odd);
    values[N - k] = even + times_minus_i(odd);
  }
}

template <int N, typename Real>
KEEL_INLINE void butterfly(Complex<Real>* values);

/// B transforms of length A, and then A of length B. Where A and B are coprime, the prime-factor
/// (Good-Thomas) index map needs no twiddles between the two.
template <int A, int B, typename Real>
KEEL_INLINE void composite_butterfly(Complex<Real>* values) {
  constexpr int n = A * B;
  constexpr bool coprime = A % B != 0 && B % A != 0;
  constexpr Roots<Real, n> roots;
  Complex<Real> rows[A][B];
  KEEL_UNROLL
  for (int b = 0; b < B; ++b) {
    Complex<Real> column[A];
    KEEL_UNROLL
    for (int a = 0; a < A; ++a) column[a] = values[(a * B + b * (coprime ? A : 1)) % n];
    butterfly<A>(column);
    KEEL_UNROLL
    for (int a = 0; a < A; ++a) {
      if (coprime || a * b == 0) {
        rows[a][b] = column[a];
      } else {
        rows[a][b] = 4 * a * b == n ? times_minus_i(column[a]) : column[a] * roots.values[a * b];
      }
    }
  }
  KEEL_UNROLL
  for (int a = 0; a < A; ++a) butterfly<B>(rows[a]);
  KEEL_UNROLL
  for (int k = 0; k < n; ++k) values[k] = rows[k % A][coprime ? k % B : k / A];
}

/// The forward transform of N values, in place and in natural order.
template <int N, typename Real>
KEEL_INLINE void butterfly(Complex<Real>* values) {
  if constexpr (N == 2) {
    const Complex<Real> first = values[0];
    values[0] = first + values[1];
    values[1] = first - values[1];
  } else if constexpr (N > 2) {
    constexpr int factor = first_factor(N);
    if constexpr (factor == N) {
      prime_butterfly<N>(values);
    } else {
      composite_butterfly<factor, N / factor>(values);
    }
  }
}

}  // namespace keel
