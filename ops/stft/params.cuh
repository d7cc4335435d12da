// What the STFT's planner and its kernel share.
#pragma once

#include "ops/fft/device/params.cuh"

namespace keel {

/// Exported programs hold these numbers, so they must not change.
enum class StftMode {
  analysis = 1,     ///< From a signal to the spectra of its windowed frames.
  spectrogram = 2,  ///< The same, but it stores a power of each bin's magnitude.
  /// Analysis, the product of each bin with the spectrogram's gradient, and synthesis.
  spectrogram_gradient = 3,
  synthesis = 4,  ///< From spectra to windowed frames, which are overlap-added.
};

constexpr bool reads_signal(StftMode mode) {
  return mode == StftMode::analysis || mode == StftMode::spectrogram ||
         mode == StftMode::spectrogram_gradient;
}
constexpr bool writes_signal(StftMode mode) {
  return mode == StftMode::synthesis || mode == StftMode::spectrogram_gradient;
}

/// The power of a spectrogram's magnitudes: 2, 1, or any other, which needs `pow`.
enum class PowerMode { square, magnitude, general };

/// What an STFT kernel is compiled for.
struct StftConstants {
  StftMode mode = StftMode::analysis;
  PowerMode power = PowerMode::square;
  bool is_complex = false;  ///< The signal is complex.
  bool packed = false;      ///< Each point of the FFT is two real samples.
  unsigned n_fft = 0;
  unsigned hop = 0;    ///< Zero unless the kernel overlap-adds. Others take it at the launch.
  unsigned carry = 0;  ///< Where overlap-add keeps its unfinished sums in shared memory.

  /// The most frames that cover one sample.
  constexpr unsigned overlap() const { return (n_fft + hop - 1) / hop; }
  constexpr unsigned reals_per_sample() const { return is_complex ? 2 : 1; }
};

/// Maps an index outside a signal to the sample that pads it. Every pad mode is linear on each
/// side.
struct Padding {
  int slope;
  int before;
  int after;

  /// With zero padding, the result is still outside the signal.
  constexpr int source(int index, int size) const {
    // Both are computed, since a branch would keep a thread's loads from being issued together.
    const int early = before + slope * index;
    const int late = after + slope * (index - size);
    const int outside = index < 0 ? early : late;
    return static_cast<unsigned>(index) < static_cast<unsigned>(size) ? index : outside;
  }
};

/// Each FFT of the batch is one frame, and the batch's innermost dimension counts a row's frames.
/// The signal's tensor has no stride for that dimension, and its size is that of a whole row.
struct StftParams {
  FftParams fft;
  Divisor frames;  ///< In each row.
  int origin;      ///< The sample at which the first frame starts: zero or negative.
  int hop;
  Padding padding;
  const void* window;  ///< `n_fft` values in the working precision, aligned for pairs.

  // For a spectrogram and its gradient.
  Scalar power;
  Scalar eps;
  StridedTensor gradient;

  // For overlap-add. See overlap_add.cuh.
  Divisor blocks_per_row;
  unsigned iterations;  ///< Of each block's loop.
  bool normalizes;      ///< Each sum is divided by the window envelope at its sample.
  /// If not null, it takes the sums that fall in each row's padding: `-origin` at each end.
  void* margins;
};

}  // namespace keel
