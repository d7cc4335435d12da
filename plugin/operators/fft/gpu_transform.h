// keel::_transform on a GPU. A build without CUDA has no_gpu_transform.cpp instead.
#pragma once

#include "plugin/operators/fft/output_layout.h"
#include "plugin/operators/fft/transform.h"

namespace keel {

/// These two are below the dispatcher: their tensors are plain ones, on the same GPU.
at::Tensor transform_on_gpu(const at::Tensor& input, const Transform& transform,
                            const OutputLayout& layout);
/// `output` has the result's sizes and dtype. It may have any strides, and overlap the input.
void transform_on_gpu_into(const at::Tensor& input, const Transform& transform,
                           const at::Tensor& output);

/// The most passes that Keel's kernels would make. It is 0 if cuFFT would get the transform, or if
/// it takes any workspace but one for the spectrum of an inverse real transform.
std::size_t kernel_passes_on_gpu(const at::Tensor& input, const Transform& transform);

}  // namespace keel
