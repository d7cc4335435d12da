// Plans the kernel that runs before cuFFT's C2R, whose result is undefined unless its input is
// Hermitian.
#pragma once

#include <cstdint>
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

/// The kernel counts in 32 bits, and a real line is up to twice as long as its spectrum.
constexpr std::int64_t kMaxHermitianValues = (std::int64_t{1} << 31) - 1;

/// For one of `cufft_subplans`. It fixes `Buffer::output` in place, or copies `Buffer::input`
/// there.
Program plan_hermitian(const PlanKey& c2r, bool copies);

}  // namespace keel
