// The rules for the dtypes that the public operators read and return.
#pragma once

#include <ATen/core/Tensor.h>

#include "plugin/operators/common/dtypes_and_dims.h"

namespace keel {

/// The real dtype of a tensor's values. Integers count as the default dtype.
at::ScalarType stored_precision(const at::Tensor& input);

/// The real dtype of a transform's result. bfloat16 gives float32, as in PyTorch, and
/// so does float16 under autocast.
at::ScalarType result_precision(const at::Tensor& input);

/// PyTorch has this dtype from 2.14, as bcomplex32. Keel's kernels neither read nor write it.
inline bool is_complex_bfloat16(const at::Tensor& tensor) {
  return tensor.is_complex() && c10::toRealValueType(tensor.scalar_type()) == at::kBFloat16;
}

/// The tensor itself if an operator with a result of `precision` can read it, or else a copy.
at::Tensor readable_as(const at::Tensor& input, at::ScalarType precision, bool complex);

inline at::Tensor in_working_dtype(const at::Tensor& tensor) {
  return tensor.to(real_or_complex(working_dtype(tensor.scalar_type()), !tensor.is_complex()));
}

}  // namespace keel
