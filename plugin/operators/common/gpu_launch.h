// Finds plans in a GPU's cache and queues them. A build without CUDA has no_gpu_transform.cpp.
#pragma once

#include <memory>

#include "ops/cache/shared_plan.h"
#include "ops/plan/program.h"
#include "plugin/operators/common/kernel_site.h"

namespace keel {

KernelSite gpu_site(c10::Device gpu);

/// The current device's plan for `key`, which is built on a miss.
std::shared_ptr<SharedPlan> get_plan(const PlanKey& key);

/// Queues a plan of the current device's on the current stream. It sets the input, the output and
/// the workspace of `launch`, and takes that workspace from PyTorch's allocator.
void run_plan(SharedPlan& plan, Launch launch, const at::Tensor& input, const at::Tensor& output);

/// Gets and runs the program's plan, on the tensors' GPU.
void launch_on_gpu(const Program& program, const at::Tensor& input, const at::Tensor& output,
                   const Buffers::Operands& operands, bool needs_specialized);

/// Whether the GPU's current stream is capturing a CUDA graph.
bool is_capturing(c10::Device gpu);

}  // namespace keel
