#pragma once

#include <functional>
#include <memory>

#include "ops/plan/plan.h"
#include "plugin/state/torch_cuda.h"
#include "runtime/driver.h"

namespace keel {

/// All that the process's state needs from CUDA, behind interfaces that compile without it.
/// Start-up fills it in. In a build without CUDA, every member is null.
struct CudaBackend {
  std::unique_ptr<Driver> driver;
  std::unique_ptr<TorchCuda> torch;
  std::function<std::unique_ptr<Plan>(DeviceId, const PlanKey&)> build_plan;
  bool (*can_compile_for)(int architecture) = nullptr;
  /// Loads the prebuilt kernels, if it has not yet. That waits for all work on the GPU.
  /// False if there are none for this GPU.
  bool (*load_kernels)(DeviceId device) = nullptr;
  /// For a process that is about to exit. It waits for what is being compiled in the background.
  void (*finish_compiling)() = nullptr;
};

}  // namespace keel
