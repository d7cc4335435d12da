// Plans a complex FFT along one dimension, to its low modes or back from them, as one kernel.
#pragma once

#include <string>
#include <vector>

#include "ops/fft/block_kernel.h"
#include "ops/fft/planner.h"
#include "ops/modes/params.cuh"

namespace keel {

/// A forward transform writes m modes, and an inverse one reads them. They are the frequencies from
/// `-(m / 2)` on. No size is zero.
struct ModesProblem {
  Precision precision = Precision::float32;
  FftScaling scaling{};
  std::vector<Dimension> dimensions{};  ///< The last is the transformed one.
};

/// Identifies the kernel. See KernelSpec.
struct ModesKernelSpec {
  using Params = ModesParams;

  std::string name() const { return "modes_" + to_string(shape); }
  Kernel build(std::size_t shared_bytes) const;
  bool operator==(const ModesKernelSpec&) const = default;

  PassShape shape;
};

/// The kernel takes the lines that `choose_schedule` would give to one pass of a plain FFT.
Planned<Program> plan_modes(ModesProblem problem, const DeviceProperties& gpu, bool force_kernels);

}  // namespace keel
