// The 16-bit types of ops/jit/prelude.cuh, for the host. They round to the nearest, ties to even.
#pragma once

#include <cmath>

namespace keel {

// NOLINTBEGIN(readability-identifier-naming)
struct float16 {
  float16() = default;
  explicit float16(float value) {
    const float size = std::fmin(std::fabs(value), 0x1p16F);
    const int exponent = std::ilogb(std::fmax(size, 0x1p-14F));
    const long steps = ((exponent + 14) << 10) + std::lrint(std::scalbn(size, 10 - exponent));
    bits = std::isnan(value) ? 0x7FFF : steps + (std::signbit(value) ? 0x8000 : 0);
  }
  explicit operator float() const {
    const unsigned sign = (bits & 0x8000U) << 16;
    const unsigned size = (bits & 0x7FFFU) << 13;
    if ((bits & 0x7C00) == 0x7C00) return __builtin_bit_cast(float, sign | size | 0x7F800000);
    return __builtin_bit_cast(float, sign | size) * 0x1p112F;  // The difference of the biases.
  }
  unsigned short bits;
};

struct bfloat16 {
  bfloat16() = default;
  explicit bfloat16(float value) {
    const auto wide = __builtin_bit_cast(unsigned, value);
    bits = std::isnan(value) ? 0x7FFF : (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
  }
  explicit operator float() const { return __builtin_bit_cast(float, unsigned{bits} << 16); }
  unsigned short bits;
};
// NOLINTEND(readability-identifier-naming)

}  // namespace keel
