// Plans a real transform to its low modes, or back from them, as a launch for each dimension.
#pragma once

#include <string>
#include <vector>

#include "ops/fft/block_kernel.h"
#include "ops/fft/planner.h"
#include "ops/modes/params.cuh"

namespace keel {

/// A forward transform writes m modes along each axis, and an inverse one reads them. They are the
/// frequencies from 0 along the last axis, and from `-(m / 2)` along the others. No size is zero.
struct ModesProblem {
  Precision input = Precision::float32;
  Precision output = Precision::float32;
  FftScaling scaling{};
  std::vector<Dimension> dimensions{};  ///< From the outermost. The axes come last.
};

/// Identifies the kernel of a complex pass. See KernelSpec.
struct ModesKernelSpec {
  using Params = ModesParams;
  static constexpr bool kHasGeneralVariant = true;

  std::string name() const { return "modes_" + to_string(shape); }
  Kernel build(Target target) const;
  bool operator==(const ModesKernelSpec&) const = default;

  PassShape shape;
};

/// The kernels take the lines that `choose_schedule` would give to one pass of a plain FFT.
Planned<Program> plan_modes(const ModesProblem& problem, const DeviceProperties& gpu);

}  // namespace keel
