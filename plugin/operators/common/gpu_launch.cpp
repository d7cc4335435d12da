#include "plugin/operators/common/gpu_launch.h"

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include "ops/fft/planner.h"
#include "plugin/compat/torch_errors.h"
#include "plugin/compat/torch_streams.h"
#include "plugin/operators/common/torch_plan_cache.h"
#include "plugin/state/process_state.h"

namespace keel {
namespace {

Stream current_stream() { return to_keel(c10::cuda::getCurrentCUDAStream()); }

/// Plans take their memory from the driver, so what the caches hold can keep one from being made.
std::shared_ptr<SharedPlan> find_or_make_plan(const PlanKey& key) {
  const Stream stream = current_stream();
  ProcessState& runtime = ProcessState::instance();
  ProcessState::Device& device = runtime.device(stream.device);
  try {
    return device.plans.get(key);
  } catch (const OutOfMemory&) {
    if (runtime.driver().is_capturing(stream)) throw;
  }
  device.plans.clear();
  // Waiting for the whole GPU would break a capture on another stream.
  device.events.wait_for_entries();
  device.events.flush();
  c10::cuda::CUDACachingAllocator::emptyCache();
  return device.plans.get(key);
}

}  // namespace

KernelSite gpu_site(c10::Device gpu) {
  // Every transform comes through here before it looks for a plan.
  adopt_torch_plan_limit(gpu.index());
  const ProcessState::Device& device = ProcessState::instance().device(gpu.index());
  const char* const unsupported_reason = device.can_compile_kernels
                                             ? why_no_kernels(device.properties)
                                             : "PyTorch's NVRTC is older than this GPU";
  return {unsupported_reason, device.properties};
}

std::shared_ptr<SharedPlan> get_plan(const PlanKey& key) {
  return with_torch_errors([&] { return find_or_make_plan(key); });
}

void run_plan(SharedPlan& plan, Launch launch, const at::Tensor& input, const at::Tensor& output) {
  const Stream stream = current_stream();
  launch.bytes = input.nbytes() + output.nbytes();
  const std::size_t size = with_torch_errors([&] { return plan.prepare(launch, stream); });
  const c10::DataPtr workspace =
      size == 0 ? c10::DataPtr() : c10::cuda::CUDACachingAllocator::get()->allocate(size);
  launch.buffers.input = input.const_data_ptr();
  launch.buffers.output = output.mutable_data_ptr();
  launch.buffers.workspace = workspace.get();
  if (with_torch_errors([&] { return plan.launch(launch, stream); })) {
    ProcessState::instance()
        .device(stream.device)
        .captured_plans.keep(plan.shared_from_this(), stream);
  }
}

void launch_on_gpu(const Program& program, const at::Tensor& input, const at::Tensor& output,
                   const Buffers::Operands& operands, bool needs_specialized) {
  const c10::cuda::CUDAGuard on_device(input.device());
  const Launch launch{{.operands = operands}, &program, 0, needs_specialized};
  run_plan(*get_plan(program.key), launch, input, output);
}

bool is_capturing(c10::Device gpu) {
  return ProcessState::instance().driver().is_capturing(
      to_keel(c10::cuda::getCurrentCUDAStream(gpu.index())));
}

}  // namespace keel
