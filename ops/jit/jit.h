#pragma once

#include <optional>

#include "ops/jit/compile_queue.h"
#include "ops/jit/compiler.h"
#include "ops/jit/loaded_kernel.h"
#include "ops/jit/prebuilt_kernels.h"

namespace keel {

/// Where a process's plans get their machine code. Any thread may use it.
struct Jit {
  /// If it is prebuilt or in the disk cache.
  std::optional<CompiledKernel> find(DeviceId device, int architecture, Kernel kernel);
  /// The same, or else by NVRTC. After `prebuilt.supports`, neither calls the driver.
  CompiledKernel compile(DeviceId device, int architecture, Kernel kernel);

  CudaDriver& driver;
  const Log log;
  const KernelCompiler compiler;
  PrebuiltKernels prebuilt;
  CompileQueue queue;
};

}  // namespace keel
