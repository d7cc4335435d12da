// What the planner of a four-step FFT and its kernel share.
#pragma once

#include "ops/fft/device/chirp.cuh"
#include "ops/fft/device/params.cuh"
#include "ops/fft/device/stage.cuh"

namespace keel {

/// How the points of one pass's FFTs lie along a row.
struct RowIo {
  /// The FFTs that lie side by side, whose points are therefore this far apart.
  unsigned group = 1;
  /// These are as in StageIo, but describe the whole row.
  Format format = Format::complex;
  bool contiguous = false;
  bool centered = false;
  bool onesided = false;
  bool chirp = false;

  constexpr bool has_factors() const { return onesided || chirp; }
  constexpr StageIo as_stage_io() const { return {format, contiguous, centered, onesided, chirp}; }
  bool operator==(const RowIo&) const = default;
};

struct FourStepConstants {
  unsigned length = 1;   ///< Of the pass's FFTs.
  unsigned columns = 1;  ///< How many of them each row has.
  RowIo in;
  RowIo out;
  /// `c2r_pre` ahead of the first pass, `r2c_post` after the last, `bluestein` for the pass that
  /// multiplies by the chirp's spectrum, and otherwise `butterfly`.
  StageOp op = StageOp::butterfly;
  /// The twiddles of conjugate pairs, in the tables. If there are coarse ones, twiddle k is the
  /// product of number k / kFineTwiddles of those and number k % kFineTwiddles of the others.
  unsigned pair_twiddles = 0;
  unsigned coarse_pair_twiddles = 0;

  static constexpr unsigned kFineTwiddles = 1024;

  constexpr bool is_pairwise() const { return op == StageOp::c2r_pre || op == StageOp::r2c_post; }
  constexpr unsigned row_points() const { return length * columns; }
  /// The size of the batch's dimension that counts a row's FFTs, or their pairs.
  constexpr unsigned slots() const { return is_pairwise() ? (columns + 1) / 2 : columns; }
  bool operator==(const FourStepConstants&) const = default;
};

/// The tensors' sizes and strides are those of whole rows. They have no stride for the dimension of
/// the batch that counts a row's FFTs.
struct FourStepParams {
  FftParams fft;
  /// For an end of the pass that has factors or conjugate pairs. Those of `fft` serve the others.
  Scales scales;
  Divisor inner;  ///< The product of the batch's sizes inside that dimension.

  // For Bluestein's algorithm.
  unsigned chirp_length;
  const void* chirp;    ///< In the working precision.
  void* spectrum;       ///< Of the conjugate chirp, in the order of the pass that reads it.
  bool makes_spectrum;  ///< That pass writes it instead, and stops there.
};

/// For the kernel that writes a chirp, and the values whose FFT is the conjugate chirp's spectrum.
struct ChirpParams {
  static constexpr unsigned kThreads = 256;

  void* chirp;
  void* taps;
  Chirp shape;
};

}  // namespace keel
