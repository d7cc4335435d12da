#pragma once

#include <memory>

#include "ops/cuda/cufft_plan.h"
#include "ops/cuda/kernel_plan.h"

namespace keel {

inline std::unique_ptr<Plan> build_plan(CudaDriver& driver, DeviceId device, const PlanKey& key,
                                        const KernelCompiler& compiler) {
  if (key.engine == Engine::cufft) return std::make_unique<CufftPlan>(driver, device, key);
  return std::make_unique<KernelPlan>(driver, device, key, compiler);
}

}  // namespace keel
