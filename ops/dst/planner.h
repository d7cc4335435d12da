// Plans a discrete sine transform as one kernel.
#pragma once

#include "ops/dct/planner.h"

namespace keel {

/// Identifies a DST's kernel. See KernelSpec.
struct DstKernelSpec {
  using Params = DctParams;
  static constexpr bool kHasGeneralVariant = true;

  std::string name() const;
  Kernel build(Target target) const;
  bool operator==(const DstKernelSpec&) const = default;

  DctKernelSpec dct;
};

/// `problem` is the DCT of type 2 or 3 inside the DST. An edge factor on the side that is reversed,
/// which is type 2's output and type 3's input, falls on the DST's last value.
Planned<Program> plan_dst(DctProblem problem, const DeviceProperties& gpu);

}  // namespace keel
