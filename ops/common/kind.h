#pragma once

#include "ops/common/precision.cuh"

namespace keel {

/// What a transform reads and writes. A one-sided spectrum is the n / 2 + 1 bins that determine the
/// spectrum of n real values. Exported programs hold these numbers, so the order must not change.
enum class Kind {
  c2c,
  r2c_twosided,  ///< From real values to their whole spectrum.
  c2r_twosided,  ///< The real part of a complex transform.
  r2c,           ///< From real values to their one-sided spectrum.
  c2r,           ///< From a one-sided spectrum to real values.
};

constexpr bool reads_real(Kind kind) { return kind == Kind::r2c_twosided || kind == Kind::r2c; }
constexpr bool writes_real(Kind kind) { return kind == Kind::c2r_twosided || kind == Kind::c2r; }
constexpr bool is_onesided(Kind kind) { return kind == Kind::r2c || kind == Kind::c2r; }
/// The kind of the adjoint transform.
constexpr Kind transposed(Kind kind) {
  if (reads_real(kind)) return is_onesided(kind) ? Kind::c2r : Kind::c2r_twosided;
  if (writes_real(kind)) return is_onesided(kind) ? Kind::r2c : Kind::r2c_twosided;
  return kind;
}
const char* to_string(Kind kind);

/// The precision that stored values are computed in. Sums overflow 16 bits long before they are
/// scaled.
constexpr Precision working_precision(Precision stored) {
  return stored == Precision::float64 ? stored : Precision::float32;
}
constexpr int real_size(Precision precision) {
  return precision == Precision::float64 ? 8 : precision == Precision::float32 ? 4 : 2;
}
constexpr int complex_size(Precision precision) { return 2 * real_size(precision); }
const char* to_string(Precision precision);

}  // namespace keel
