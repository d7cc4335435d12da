#pragma once

namespace keel {

/// A divisor that is known only at the launch. A GPU takes about thirty instructions to divide, so
/// the host turns it into a product and a shift, by Granlund and Montgomery's method.
class Divisor {
 public:
  constexpr Divisor() = default;
  /// It must not be zero.
  constexpr explicit Divisor(unsigned value) : value_(value) {
    while (1ULL << shift_ < value) ++shift_;
    multiplier_ = static_cast<unsigned>((((1ULL << shift_) - value) << 32) / value + 1);
  }

  constexpr unsigned value() const { return value_; }

  friend constexpr unsigned operator/(unsigned number, const Divisor& divisor) {
    const unsigned long long high = 1ULL * number * divisor.multiplier_ >> 32;
    return static_cast<unsigned>((high + number) >> divisor.shift_);
  }
  friend constexpr unsigned operator%(unsigned number, const Divisor& divisor) {
    return number - number / divisor * divisor.value_;
  }

 private:
  unsigned value_ = 1;
  unsigned multiplier_ = 1;
  unsigned shift_ = 0;
};

}  // namespace keel
