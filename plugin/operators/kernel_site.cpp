#include "plugin/operators/kernel_site.h"

#include <atomic>
#include <vector>

#include "ops/planner.h"
#include "plugin/operators/explanation.h"
#include "plugin/operators/gpu_transform.h"
#include "runtime/units.h"

namespace keel {
namespace {

constexpr DeviceProperties kEmulatedGpu{.architecture = 90, .shared_memory_per_block = 227_KiB};

std::atomic<Emulator> lent_emulator = nullptr;

}  // namespace

KernelSite KernelSite::of(const at::Tensor& tensor) {
  if (tensor.is_cuda()) return gpu_site(tensor.device());
  if (lent_emulator == nullptr) return {.obstacle = "it is on the CPU"};
  return {.gpu = kEmulatedGpu, .forced = true};
}

void run_fused(const Schedule& schedule, Launch launch, const at::Tensor& input,
               const at::Tensor& output, const char* reason) {
  if (explanations) explanations->push_back({"keel", schedule.shapes.size(), reason});
  launch.schedule = &schedule;
  if (input.is_cuda()) return launch_on_gpu(plan_fused(schedule), launch, input, output);
  std::vector<std::byte> work(schedule.work_size);
  launch.input = input.const_data_ptr();
  launch.output = output.mutable_data_ptr();
  launch.work = work.data();
  lent_emulator.load()(&launch, kEmulatedGpu.shared_memory_per_block);
}

void emulate_kernels(Emulator emulator) { lent_emulator = emulator; }

bool is_emulated(const at::Tensor& tensor) { return tensor.is_cpu() && lent_emulator != nullptr; }

}  // namespace keel
