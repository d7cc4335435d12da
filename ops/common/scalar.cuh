#pragma once

namespace keel {

/// A real kernel parameter, rounded on the host to both working precisions. One `Params` struct
/// then serves an operator's float32 and float64 kernels, and neither converts anything.
class Scalar {
 public:
  constexpr Scalar() = default;
  constexpr Scalar(double value)  // NOLINT(google-explicit-constructor)
      : float64_(value), float32_(static_cast<float>(value)) {}

  template <typename Real>
  constexpr Real as() const {
    if constexpr (sizeof(Real) == sizeof(float)) {
      return float32_;
    } else {
      return float64_;
    }
  }

 private:
  double float64_ = 0;
  float float32_ = 0;
};

}  // namespace keel
