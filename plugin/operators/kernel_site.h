// Where Keel's kernels run for a tensor: on its GPU or, in tests, in an emulator on the CPU.
#pragma once

#include <ATen/core/Tensor.h>

#include "ops/plan.h"

namespace keel {

struct KernelSite {
  static KernelSite of(const at::Tensor& tensor);

  const char* obstacle = nullptr;  ///< Why none can run, or null.
  DeviceProperties gpu{};
  bool forced = false;  ///< They take even the small work that would not repay compiling.
};

/// Runs a signal operator's schedule. This is below the dispatcher: the tensors are plain ones, at
/// one site. `reason` is for `explain`.
void run_fused(const Schedule& schedule, Launch launch, const at::Tensor& input,
               const at::Tensor& output, const char* reason);

/// For tests: signal operators on CPU tensors call `emulator`, as if on an H100. Null ends that.
using Emulator = void (*)(const Launch* launch, std::size_t shared_bytes);
void emulate_kernels(Emulator emulator);
bool is_emulated(const at::Tensor& tensor);

inline Precision precision_of(at::ScalarType type) {
  const at::ScalarType real = c10::toRealValueType(type);
  if (real == at::kHalf) return Precision::float16;
  if (real == at::kBFloat16) return Precision::bfloat16;
  return real == at::kFloat ? Precision::float32 : Precision::float64;
}

/// The kernels that cut rows read their samples as neighbours.
inline at::Tensor with_dense_rows(const at::Tensor& tensor) {
  return tensor.stride(-1) == 1 ? tensor : tensor.contiguous();
}

}  // namespace keel
