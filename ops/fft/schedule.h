#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "ops/fft/device/cluster_params.cuh"
#include "ops/fft/pass_shape.h"
#include "ops/fft/problem.h"
#include "ops/jit/target.h"
#include "ops/plan/planned.h"
#include "ops/plan/program.h"

namespace keel {

/// No block holds a longer line.
constexpr std::int64_t kMaxLineLength = 1 << 16;

/// What a pass of a four-step FFT has, beyond those of whole lines.
struct FourStepPass {
  FourStepConstants constants;
  Divisor inner;  ///< As in FourStepParams.
  /// If the row takes Bluestein's algorithm. The chirp's spectrum and then the chirp are in the
  /// plan's constants, from this offset.
  std::optional<Chirp> chirp{};
  std::size_t constants_offset = 0;
};

/// One kernel's pass over memory.
struct Pass {
  PassShape shape;
  FftParams params;  ///< Without its pointers and scales.
  Place input;
  Place output;
  std::optional<FourStepPass> four_step{};
  /// If this pass and the next are one kernel, with nothing in global memory between them.
  std::optional<ClusterConstants> cluster{};
};

/// A problem as passes of block FFTs. Those after the first work in place in the output if it has
/// room for what lies between them, and otherwise in a workspace.
struct Schedule {
  std::vector<Pass> passes;
  std::size_t workspace_size = 0;
  std::size_t constants_size = 0;
  /// Whether the output may be the input itself, element for element.
  bool works_in_place = true;
  bool packs_reals = false;  ///< They go in pairs through a complex FFT of half the length.
};

/// Planes that lie side by side must fill a sector between them, and lines half of one, or copying
/// them is faster. Only Bluestein's algorithm gains enough to waste more.
int min_ffts_per_block(const PassShape& shape);

/// For general kernels, each pass takes lines. The result has the same bits either way.
Planned<Schedule> schedule_passes(const Problem& problem, Target target);

}  // namespace keel
