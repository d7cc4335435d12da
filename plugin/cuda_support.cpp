#include "plugin/cuda_support.h"

#include "ops/cuda/build_plan.h"
#include "ops/planner.h"
#include "plugin/between_captures.h"
#include "plugin/memory/keel_allocator.h"
#include "plugin/memory/pinned_allocator.h"

namespace keel {

Gpus connect_gpus(const Settings& settings) {
  auto owned = std::make_unique<CudaDriver>();
  CudaDriver& driver = *owned;
  const Log log(settings.log_level);
  const KernelCompiler compiler(DiskCache(settings.cache_folder, log), log);
  auto torch = TorchCuda::make();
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

const char* why_no_gpu() { return gpu_seems_present() ? nullptr : "no CUDA device is visible"; }

bool cuda_has_started() { return caching::get()->initialized(); }

void use_keel_allocator(bool enabled) {
  KeelAllocator& keel = KeelAllocator::instance();
  auto* const chosen = enabled ? &keel : &keel.native();
  caching::allocator.store(chosen);
  // torch.accelerator and empty storages find the allocator here instead.
  c10::SetAllocator(c10::DeviceType::CUDA, chosen);
}

void use_pinned_pool(bool enabled) {
  PinnedAllocator& keel = PinnedAllocator::instance();
  at::setHostAllocator(c10::DeviceType::CUDA, enabled ? &keel : &keel.native());
}

}  // namespace keel
