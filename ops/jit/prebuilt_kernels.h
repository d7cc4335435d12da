#pragma once

#include <map>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>

#include "ops/jit/prebuilt.h"
#include "runtime/cuda/cuda_driver.h"

namespace keel {

/// The prebuilt kernels, loaded on each device that uses them. Any thread may call it.
///
/// Loading a module waits for all work on the GPU, and so does a function's first launch if it is
/// loaded lazily. So a device's first use loads them all, and they stay for good.
class PrebuiltKernels {
 public:
  PrebuiltKernels(CudaDriver& driver, std::span<const EmbeddedModule> modules)
      : driver_(driver), modules_(modules) {}

  /// False if Keel was not built for the device's architecture.
  bool supports(DeviceId device) { return !functions(device).empty(); }
  /// Null if there is no such kernel. It may be launched with all of a block's shared memory.
  CUfunction find(DeviceId device, const KernelSource& source);

 private:
  using Functions = std::unordered_map<std::string, CUfunction>;
  struct Loaded {
    std::once_flag once;
    Functions functions;
  };

  const Functions& functions(DeviceId device);

  CudaDriver& driver_;
  const std::span<const EmbeddedModule> modules_;
  std::mutex mutex_;
  std::map<DeviceId, Loaded> devices_;
};

}  // namespace keel
