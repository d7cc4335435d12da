// The arithmetic that one thread does on its own registers.
#pragma once

#include "complex.cuh"

namespace keel {

/// The forward transform of Radix values, in place and in natural order.
template <int Radix>
__device__ inline void butterfly(Complex (&values)[Radix]) {
  if constexpr (Radix > 1) {
    constexpr int half = Radix / 2;
    Complex even[half];
    Complex odd[half];
    unrolled<half>([&](auto k) {
      even[k] = values[2 * k];
      odd[k] = values[2 * k + 1];
    });
    butterfly(even);
    butterfly(odd);
    unrolled<half>([&](auto k) {
      const Complex turned = rotate<decltype(k)::value, Radix>(odd[k]);
      values[k] = even[k] + turned;
      values[k + half] = even[k] - turned;
    });
  }
}

/// Multiplies values[r] by w to the power r, given w and its fourth power. With two exact roots to
/// start from, no factor is more than three products away from one.
template <int Radix>
__device__ inline void twiddle(Complex (&values)[Radix], Complex w, Complex w4) {
  Complex powers[Radix];
  unrolled<Radix>([&](auto index) {
    constexpr int r = decltype(index)::value;
    if constexpr (r == 1) {
      powers[r] = w;
    } else if constexpr (r == 4) {
      powers[r] = w4;
    } else if constexpr (r % 4 == 0 && r > 0) {
      powers[r] = powers[r - 4] * w4;
    } else if constexpr (r > 4) {
      powers[r] = powers[r - r % 4] * powers[r % 4];
    } else if constexpr (r > 0) {
      powers[r] = powers[r - 1] * w;
    }
    if constexpr (r > 0) values[r] = values[r] * powers[r];
  });
}

}  // namespace keel
