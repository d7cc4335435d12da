#include "plugin/startup/cuda_support.h"

#include "ops/fft/build_plan.h"
#include "ops/fft/cufft_planner.h"
#include "plugin/memory/torch_cuda_impl.h"
#include "plugin/state/plan_between_captures.h"

namespace keel {

CudaBackend make_cuda_backend(const Settings& settings) {
  auto owned = std::make_unique<CudaDriver>();
  CudaDriver& driver = *owned;
  const Log log(settings.log_level);
  const KernelCompiler compiler(DiskCache(settings.cache_folder, log), log, settings.jit);
  auto torch = make_torch_cuda();
  auto build = [&driver, &torch = *torch, compiler](DeviceId device, const PlanKey& key) {
    std::unique_ptr<Plan> plan;
    const auto make = [&] { plan = build_plan(driver, device, key, compiler); };
    if (planning_waits_for_device(key)) {
      plan_between_captures(key, device, driver, torch, make);
    } else {
      make();
    }
    return plan;
  };
  return {std::move(owned), std::move(torch), std::move(build), KernelCompiler::supports};
}

}  // namespace keel
