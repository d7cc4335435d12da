#include "plugin/operators/common/run_program.h"

#include <atomic>
#include <vector>

#include "plugin/operators/common/explanation.h"
#include "plugin/operators/common/gpu_launch.h"
#include "runtime/units.h"

namespace keel {
namespace {

constexpr DeviceProperties kEmulatedGpu{.architecture = 90, .shared_memory_per_block = 227_KiB};

std::atomic<Emulator> lent_emulator = nullptr;

}  // namespace

KernelSite kernel_site(const at::Tensor& tensor) {
  if (tensor.is_cuda()) return gpu_site(tensor.device());
  if (lent_emulator == nullptr) return {.unsupported_reason = "it is on the CPU"};
  return {.gpu = kEmulatedGpu, .forced = true};
}

void run_program(const Program& program, const at::Tensor& input, const at::Tensor& output,
                 const Buffers::Operands& operands) {
  if (explanations) explanations->push_back({"keel", program.launches.size(), program.reason});
  if (input.is_cuda()) return launch_on_gpu(program, input, output, operands);
  std::vector<std::byte> workspace(program.workspace_size);
  const Launch launch{
      {input.const_data_ptr(), output.mutable_data_ptr(), workspace.data(), operands}, &program};
  lent_emulator.load()(&launch, kEmulatedGpu.shared_memory_per_block);
}

void emulate_kernels(Emulator emulator) { lent_emulator = emulator; }

bool is_emulated(const at::Tensor& tensor) { return tensor.is_cpu() && lent_emulator != nullptr; }

}  // namespace keel
