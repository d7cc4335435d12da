// Makes CUDA tensors without the dispatcher.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/cuda/EmptyTensor.h>

namespace keel::compat {

/// The CUDA kernel of `at::empty_strided`. The options name the GPU.
inline at::Tensor empty_strided_cuda(c10::IntArrayRef sizes, c10::IntArrayRef strides,
                                     const at::TensorOptions& options) {
  return at::detail::empty_strided_cuda(sizes, strides, options);
}

}  // namespace keel::compat
