#pragma once

#include <memory>

#include "ops/fft/cufft_plan.h"
#include "ops/fft/cufft_planner.h"
#include "ops/plan/kernel_plan.h"

namespace keel {

/// Makes the plan of either engine. The plan cache calls this on a miss.
inline std::unique_ptr<Plan> build_plan(Jit& jit, DeviceId device, const PlanKey& key) {
  if (key.engine == Engine::cufft) return std::make_unique<CufftPlan>(jit, device, key);
  // It counts at least what cuFFT's would without Bluestein's tables, so that small plans of both
  // engines compare by length.
  return std::make_unique<KernelPlan>(jit, device, key, estimate_memsize(key));
}

}  // namespace keel
