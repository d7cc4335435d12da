// What the operators know of the device that would run their kernels.
#pragma once

#include <ATen/core/Tensor.h>

#include "ops/common/kind.h"
#include "runtime/driver.h"

namespace keel {

struct KernelSite {
  const char* unsupported_reason = nullptr;  ///< Why none can run, or null.
  DeviceProperties gpu{};
  /// Each call waits for specialized kernels, even for small work that would not repay compiling.
  bool forced = false;
};

inline Precision precision_of(at::ScalarType dtype) {
  const at::ScalarType real = c10::toRealValueType(dtype);
  if (real == at::kHalf) return Precision::float16;
  if (real == at::kBFloat16) return Precision::bfloat16;
  return real == at::kFloat ? Precision::float32 : Precision::float64;
}

/// The STFT's and the convolution's kernels need a row's samples to be neighbours in memory.
inline at::Tensor with_dense_rows(const at::Tensor& tensor) {
  return tensor.stride(-1) == 1 ? tensor : tensor.contiguous();
}

}  // namespace keel
