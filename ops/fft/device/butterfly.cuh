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

/// Stands for the twiddles of a butterfly that has none.
struct NoTwiddles {};

/// Decimation in time by radix 2. The twiddle that a layer would leave on
/// its odd half joins that layer's own roots, so each product is fused with an addition.
template <int N, int Bit = 0, typename Real, typename Power>
KEEL_INLINE void power_of_two_butterfly(Complex<Real>* values, const Power& power) {
  if constexpr (N > 1) {
    constexpr Roots<Real, N> roots;
    constexpr int quarter = (N + 2) / 4;
    Complex<Real> even[N / 2];
    Complex<Real> odd[N / 2];
    KEEL_UNROLL
    for (int k = 0; k < N / 2; ++k) {
      even[k] = values[2 * k];
      odd[k] = values[2 * k + 1];
    }
    power_of_two_butterfly<N / 2, Bit + 1>(even, power);
    power_of_two_butterfly<N / 2, Bit + 1>(odd, power);
    KEEL_UNROLL
    for (int k = 0; k < N / 2; ++k) {
      Complex<Real>& low = values[k] = even[k];
      Complex<Real>& high = values[k + N / 2] = k < quarter ? odd[k] : times_minus_i(odd[k]);
      const Complex<Real> root = roots.values[k % quarter];
      if constexpr (requires { power[Bit]; }) {
        add_and_subtract(low, high, k % quarter == 0 ? power[Bit] : power[Bit] * root);
      } else if (k % quarter == 0) {
        low = even[k] + high;
        high = even[k] - high;
      } else {
        add_and_subtract(low, high, root);
      }
    }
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
      rows[a][b] = coprime || a * b == 0 ? column[a] : column[a] * roots.values[a * b];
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
  if constexpr ((N & (N - 1)) == 0) {
    power_of_two_butterfly<N>(values, NoTwiddles{});
  } else if constexpr (constexpr int factor = first_factor(N); factor == N) {
    prime_butterfly<N>(values);
  } else {
    composite_butterfly<factor, N / factor>(values);
  }
}

/// The same after point r is multiplied by the `r`th power of a twiddle. `power(bit)` gives the
/// powers 1, 2, 4 and so on, which keeps the tables small and leaves no other more than four
/// products away.
template <int N, typename Real, typename Power>
KEEL_INLINE void twiddled_butterfly(Complex<Real>* values, bool is_twiddled, const Power& power) {
  Complex<Real> powers[N];
  if constexpr ((N & (N - 1)) == 0) {
    if (!is_twiddled) return butterfly<N>(values);
    KEEL_UNROLL
    for (unsigned bit = 0; 1U << bit < N; ++bit) powers[bit] = power(bit);
    power_of_two_butterfly<N>(values, powers);
  } else {
    if (is_twiddled) {
      unsigned bit = 0;
      KEEL_UNROLL
      for (unsigned r = 1; r < N; ++r) {
        const unsigned rest = r & (r - 1);
        powers[r] = rest == 0 ? power(bit++) : powers[rest] * powers[r - rest];
        values[r] = values[r] * powers[r];
      }
    }
    butterfly<N>(values);
  }
}

}  // namespace keel
