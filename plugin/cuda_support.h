// All that the runtime needs from CUDA and from PyTorch's CUDA half. The build links
// cuda_support.cpp or, beside a CPU-only PyTorch, no_cuda_support.cpp.
#pragma once

#include <functional>
#include <memory>

#include "ops/plan.h"
#include "plugin/settings.h"
#include "plugin/torch_cuda.h"
#include "runtime/driver.h"

namespace keel {

struct Gpus {
  /// Both are null in a build without CUDA.
  std::unique_ptr<Driver> driver;
  std::unique_ptr<TorchCuda> torch;
  std::function<std::unique_ptr<Plan>(DeviceId, const PlanKey&)> build_plan;
  bool (*can_compile_for)(int architecture) = nullptr;
};

/// None of these starts CUDA.
Gpus connect_gpus(const Settings& settings);
/// Why no GPU will be used, or null if one seems to be there.
const char* why_no_gpu();
bool cuda_has_started();
/// Gives PyTorch Keel's allocator, or its own back.
void use_keel_allocator(bool enabled);
/// The same for pinned memory.
void use_pinned_pool(bool enabled);

}  // namespace keel
