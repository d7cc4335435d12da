#pragma once

#include <ATen/core/Tensor.h>

#include "ops/stft/planner.h"
#include "plugin/operators/fft/transform.h"

namespace torch {
class Library;
}

namespace keel {

/// The private operator `keel::_short_time`, which goes between signals of (..., samples) and
/// spectra of (..., frames, bins). Its result is contiguous.
///
/// Analysis and synthesis are linear, and each other's adjoints. Frame f starts at sample
/// f * hop - before. The window is the user's: it may be missing, or shorter than a frame.
struct ShortTime {
  StftMode mode = StftMode::analysis;
  Kind kind = Kind::r2c;    ///< Of the frames' transform. A spectrogram's is its analysis's.
  std::int64_t length = 0;  ///< Of a frame.
  std::int64_t window_length = 0;
  std::int64_t hop = 0;
  std::int64_t before = 0;
  /// Zeros go on as far as the frames do. The other modes add `before` samples at each end.
  PadMode padding = PadMode::constant;
  Scaling scaling = Scaling::none;
  bool swapped_weights = false;  ///< As in Transform.
  bool normalizes = false;       ///< Synthesis divides by the sum of the squared windows.
  at::ScalarType precision = at::kFloat;
  c10::SymInt frames = 0;
  c10::SymInt samples = 0;
  double power = 2;  ///< Any other is a spectrogram's, and has a kernel of its own.
  double eps = 0;

  std::int64_t bins() const { return is_onesided(kind) ? length / 2 + 1 : length; }
  /// The samples that the frames cover, with the padding.
  c10::SymInt span() const { return (frames - 1) * hop + length; }

  /// The transform of each frame, along `dim`.
  Transform transform(std::int64_t dim) const;
  /// The analysis that a spectrogram or its gradient begins with.
  ShortTime analysis() const;
  /// The adjoint of an analysis or of a synthesis, leaving out that it normalizes.
  ShortTime adjoint(at::ScalarType input_dtype) const;

  /// An uninitialised result.
  at::Tensor allocate(const at::Tensor& input) const;
  /// Calls the operator through the dispatcher. `gradient` is a spectrogram's, for that mode alone.
  at::Tensor operator()(const at::Tensor& input, const at::Tensor& window,
                        const at::Tensor& gradient = {}) const;
};

/// By Keel's kernels, below the dispatcher. It is undefined if they cannot do it.
at::Tensor fused_short_time(const ShortTime& call, const at::Tensor& input,
                            const at::Tensor& window, const at::Tensor& gradient);

/// Defines `keel::_short_time`.
void define_short_time(torch::Library& library);

}  // namespace keel
