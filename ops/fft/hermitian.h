// Plans the kernel that runs before cuFFT's C2R, whose result is undefined unless its input is
// Hermitian.
#pragma once

#include <string>

#include "ops/fft/device/hermitian_params.cuh"
#include "ops/plan/program.h"

namespace keel {

/// Identifies the kernel. See KernelSpec.
struct HermitianKernelSpec {
  using Params = HermitianParams;

  std::string name() const;
  Kernel build(Target target) const;
  bool operator==(const HermitianKernelSpec&) const = default;

  Precision precision;
};

/// For one of `cufft_subplans`. The spectra are `Buffer::output`, since it works in place.
Program plan_hermitian(const PlanKey& c2r);

}  // namespace keel
