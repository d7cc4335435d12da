#pragma once

namespace keel {

/// What a transform reads and writes. A half spectrum is the n / 2 + 1 bins that determine the
/// spectrum of n real values.
enum class Kind {
  complex_to_complex,
  real_to_complex,  ///< The whole spectrum.
  complex_to_real,  ///< The real part of a complex transform.
  real_to_half,
  half_to_real,
};

constexpr bool reads_real(Kind kind) {
  return kind == Kind::real_to_complex || kind == Kind::real_to_half;
}
constexpr bool writes_real(Kind kind) {
  return kind == Kind::complex_to_real || kind == Kind::half_to_real;
}
constexpr bool is_one_sided(Kind kind) {
  return kind == Kind::real_to_half || kind == Kind::half_to_real;
}
/// That of the adjoint.
constexpr Kind transposed(Kind kind) {
  if (reads_real(kind)) return is_one_sided(kind) ? Kind::half_to_real : Kind::complex_to_real;
  if (writes_real(kind)) return is_one_sided(kind) ? Kind::real_to_half : Kind::real_to_complex;
  return kind;
}
const char* to_string(Kind kind);

/// How a value, or each part of a complex one, is stored.
enum class Precision { float16, bfloat16, float32, float64 };

/// What it is computed in. Sums overflow 16 bits long before they are scaled.
constexpr Precision working_precision(Precision stored) {
  return stored == Precision::float64 ? stored : Precision::float32;
}
constexpr int real_size(Precision precision) {
  return precision == Precision::float64 ? 8 : precision == Precision::float32 ? 4 : 2;
}
constexpr int complex_size(Precision precision) { return 2 * real_size(precision); }
const char* to_string(Precision precision);

}  // namespace keel
