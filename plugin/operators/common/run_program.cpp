#include "plugin/operators/common/run_program.h"

#include <atomic>

#include "plugin/operators/common/explanation.h"
#include "plugin/operators/common/gpu_launch.h"
#include "plugin/operators/common/kernel_backend.h"

namespace keel {
namespace {

class GpuBackend final : public KernelBackend {
  KernelSite site(c10::Device device) const override {
    if (!device.is_cuda()) return {.unsupported_reason = "it is on the CPU"};
    return gpu_site(device);
  }

  void run(const Program& program, const at::Tensor& input, const at::Tensor& output,
           const Buffers::Operands& operands) const override {
    launch_on_gpu(program, input, output, operands, kernel_site(input).forced);
  }
};

std::atomic<const KernelBackend*>& current_backend() {
  // Never destroyed, since another thread may call an operator during exit.
  static std::atomic<const KernelBackend*> backend = new GpuBackend;
  return backend;
}

}  // namespace

const KernelBackend* exchange_kernel_backend(const KernelBackend* backend) {
  return current_backend().exchange(backend);
}

KernelSite kernel_site(c10::Device device) { return current_backend().load()->site(device); }

void run_program(const Program& program, const at::Tensor& input, const at::Tensor& output,
                 const Buffers::Operands& operands) {
  if (explanations) explanations->push_back({"keel", program.launches.size(), program.reason});
  current_backend().load()->run(program, input, output, operands);
}

}  // namespace keel
