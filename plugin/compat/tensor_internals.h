// The helpers of ATen's own kernels that Keel's operators use.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/ScalarOps.h>
#include <ATen/native/Resize.h>
#include <ATen/native/SpectralOpsUtils.h>

namespace keel::compat {

/// From the start of the tensor's first element to the end of its last.
inline std::size_t bytes_spanned(const at::Tensor& tensor) {
  return at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.itemsize());
}

/// Resizes an `out` argument, with PyTorch's warning if it had elements. False if it had the sizes.
inline bool resize_output(const at::Tensor& out, c10::IntArrayRef sizes) {
  return at::native::resize_output(out, sizes);
}

/// Completes a real signal's spectrum over `dims` from its lower half along the last of them.
inline void fill_with_conjugate_symmetry(const at::Tensor& spectrum, c10::IntArrayRef dims) {
  at::native::_fft_fill_with_conjugate_symmetry_(spectrum, dims);
}

/// A tensor that takes part in type promotion as a Python number does.
inline at::Tensor wrapped_number(double value) { return at::native::wrapped_scalar_tensor(value); }

}  // namespace keel::compat
