// The seam between the operators and the device that runs their kernels.
#pragma once

#include "ops/plan/program.h"
#include "plugin/operators/common/kernel_site.h"

namespace keel {

/// The library has one implementation, which launches on a GPU. As the tests put a simulated Driver
/// under the allocator, they put the kernel emulator here.
class KernelBackend {
 public:
  virtual ~KernelBackend() = default;

  virtual KernelSite site(c10::Device device) const = 0;
  /// Queues a program. The tensors are on a device whose site is supported.
  virtual void run(const Program& program, const at::Tensor& input, const at::Tensor& output,
                   const Buffers::Operands& operands) const = 0;
};

/// Makes `backend` that of the process, and returns the one before. No operator may be running.
[[gnu::visibility("default")]] const KernelBackend* exchange_kernel_backend(
    const KernelBackend* backend);

}  // namespace keel
