// Plans an STFT, an inverse STFT, a spectrogram or its gradient as one kernel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ops/fft/pass_shape.h"
#include "ops/fft/problem.h"
#include "ops/fft/scales.h"
#include "ops/plan/planned.h"
#include "ops/plan/program.h"
#include "ops/stft/params.cuh"

namespace keel {

/// Exported programs hold these numbers, so the order must not change.
enum class PadMode { constant, reflect, replicate, circular };

/// Rows of a signal, whose samples are neighbours in memory, and the frames that cover them.
struct StftProblem {
  StftMode mode = StftMode::analysis;
  Kind kind = Kind::r2c;  ///< Of each frame's transform.
  Precision input = Precision::float32;
  Precision output = Precision::float32;
  FftScaling scaling{};
  double power = 2;  ///< A spectrogram is (|z|^2 + eps)^(power / 2).
  double eps = 0;
  bool normalizes = false;  ///< A synthesis divides by the window envelope.

  std::int64_t hop = 1;
  std::int64_t before = 0;  ///< The padding that the first frame starts with.
  PadMode padding = PadMode::constant;

  /// A frame, then the frames, then the rows from the innermost. For the tensor that is the signal,
  /// the first has the size of a whole row and the second no stride. The operand strides are those
  /// of a spectrogram's gradient.
  std::vector<Dimension> dimensions{};
};

/// The further tensors of an STFT's Program. All are in the working precision.
struct StftOperands {
  const void* window = nullptr;    ///< As long as a frame, and aligned for pairs.
  const void* gradient = nullptr;  ///< For `StftMode::spectrogram_gradient`.
  /// If not null, overlap-add writes the sums that fall in the padding here: for each row, `before`
  /// from each end.
  void* margins = nullptr;

  Buffers::Operands in_order() const { return {window, gradient, margins}; }
};

/// Identifies an STFT's kernel. See KernelSpec.
struct StftKernelSpec {
  using Params = StftParams;
  static constexpr bool kHasGeneralVariant = true;

  /// Only a kernel that overlap-adds depends on the hop.
  StftKernelSpec(StftMode mode, const PassShape& frame, PowerMode power = PowerMode::square,
                 int hop = 0);

  std::string name() const;
  Kernel build(Target target) const;
  bool operator==(const StftKernelSpec&) const = default;

  StftMode mode;
  PowerMode power;
  int hop;
  PassShape shape;
};

Planned<Program> plan_stft(StftProblem problem, std::size_t shared_bytes);

}  // namespace keel
