// What the operators need from a GPU. A build without CUDA has no_gpu_transform.cpp instead.
#pragma once

#include "plugin/operators/kernel_site.h"
#include "plugin/operators/output_layout.h"
#include "plugin/operators/transform.h"

namespace keel {

/// These two are below the dispatcher: their tensors are plain ones, on the same GPU.
at::Tensor transform_on_gpu(const at::Tensor& input, const Transform& transform,
                            const OutputLayout& layout);
/// `output` has the result's sizes and type. It may have any strides, and overlap the input.
void transform_on_gpu_into(const at::Tensor& input, const Transform& transform,
                           const at::Tensor& output);

/// The passes that Keel's kernels would make, or 0 if cuFFT would get the transform.
std::size_t kernel_passes_on_gpu(const at::Tensor& input, const Transform& transform);

KernelSite gpu_site(c10::Device gpu);
/// Queues the plan on the current stream of the tensors' GPU.
void launch_on_gpu(const PlanKey& key, const Launch& launch, const at::Tensor& input,
                   const at::Tensor& output);
/// Whether the GPU's current stream is.
bool is_capturing(c10::Device gpu);

/// For tests: Keel's kernels take all that they can, however small.
void force_kernels(bool enabled);

}  // namespace keel
