// What the host and the row kernels must agree on. Like every file here it includes nothing from
// outside this folder, so that NVRTC needs no toolkit and compiles it quickly.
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

/// How one kernel shares out its rows. Every member is a power of two.
struct RowGeometry {
  int points;  ///< The length of the complex transform: half a one-sided transform's.
  int points_per_thread;
  int rows_per_block;

  constexpr int threads_per_row() const { return points / points_per_thread; }
  constexpr int threads_per_block() const { return threads_per_row() * rows_per_block; }
  /// Complex values, with one of padding after every 16 so that strided writes hit every bank.
  constexpr int shared_per_row() const { return points + points / 16; }
  constexpr int shared_bytes() const { return 8 * shared_per_row() * rows_per_block; }
};

constexpr RowGeometry row_geometry(Kind kind, int length) {
  const int points = is_one_sided(kind) ? length / 2 : length;
  // Short rows get fewer points a thread, so that a row's threads still touch whole sectors.
  const int per_thread = points >= 256 ? 16 : points >= 64 ? 8 : points >= 16 ? 4 : 2;
  const int threads = points / per_thread;
  return {points, per_thread, threads >= 128 ? 1 : 128 / threads};
}

/// Lengths and strides count elements, real or complex as the kind has them.
struct RowArguments {
  const void* input;
  void* output;  ///< Its rows follow each other with no gap.
  long long rows;
  long long input_stride;
  int input_length;   ///< The rest of the transform's input is zero.
  int output_length;  ///< The rest of its output is not stored.
  float sign;         ///< 1 for a forward transform, -1 for an inverse.
  float scale;
  float end_gain;  ///< A further factor on the first and last bins of a half spectrum.
};

}  // namespace keel
