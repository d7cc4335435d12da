#pragma once

#include <cstddef>
#include <vector>

#include "ops/fft/device/params.cuh"
#include "ops/fft/pass_shape.h"
#include "ops/fft/problem.h"
#include "ops/plan/planned.h"
#include "ops/plan/program.h"

namespace keel {

/// No block holds a longer line.
constexpr std::int64_t kMaxLineLength = 1 << 16;

/// One kernel's pass over memory.
struct Pass {
  PassShape shape;
  FftParams params;  ///< Without its pointers and scales.
  Buffer input;
  Buffer output;
};

/// A problem as passes of block FFTs. Those after the first work in place in the output if it has
/// room for what lies between them, and otherwise in a workspace.
struct Schedule {
  std::vector<Pass> passes;
  std::size_t workspace_size = 0;
  /// Whether the output may be the input itself, element for element.
  bool works_in_place = true;
};

/// Planes that lie side by side must fill a sector between them, and lines half of one, or copying
/// them is faster. Only Bluestein's algorithm gains enough to waste more.
int min_ffts_per_block(const PassShape& shape);

/// This runs at every call, so it leaves all searching to BlockConfig.
Planned<Schedule> schedule_passes(const Problem& problem, std::size_t shared_bytes);

}  // namespace keel
