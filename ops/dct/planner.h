// Plans a discrete cosine transform as one kernel.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ops/dct/params.cuh"
#include "ops/fft/block_kernel.h"
#include "ops/fft/planner.h"

namespace keel {

/// Result k is scale * output_edge(k) * sum over j of input_edge(j) * x[j] * 2 cos(...), with the
/// angles of the type. An edge factor is on value 0, and in type 1 on the last too.
struct DctMatrix {
  int type = 2;
  std::int64_t length = 0;
  double scale = 1;
  double input_edge = 1;
  double output_edge = 1;

  /// Half the period of the cosines, in samples.
  std::int64_t half_period() const { return type == 1 ? length - 1 : length; }
};

/// Real values in and out. No size is zero.
struct DctProblem {
  DctMatrix matrix;
  Precision input = Precision::float32;  ///< The two have one working precision.
  Precision output = Precision::float32;
  /// The last is the transformed one. The planner sets its `length`.
  std::vector<Dimension> dimensions{};
};

/// Identifies a DCT's kernel. See KernelSpec.
struct DctKernelSpec {
  using Params = DctParams;
  static constexpr bool kHasGeneralVariant = true;

  std::string name() const;
  Kernel build(Target target) const;
  bool operator==(const DctKernelSpec&) const = default;

  /// The source, constants and phase factors of the kernel around `block`.
  BlockKernel parts(const BlockConfig& block) const;

  int type;
  PassShape shape;
};

/// A DCT's one launch, without its pointers.
struct DctLaunch {
  DctKernelSpec kernel;
  DctParams params;
  const char* reason;
};

/// The kernel takes the problems that `choose_schedule` would give to a plain FFT's kernel.
Planned<DctLaunch> choose_dct_launch(DctProblem problem, const DeviceProperties& gpu);

Planned<Program> plan_dct(DctProblem problem, const DeviceProperties& gpu);

}  // namespace keel
