#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ops/fft/pass_shape.h"
#include "ops/generated/params.cuh"
#include "ops/jit/kernel.h"

namespace keel {

/// The bodies of the three functions that GeneratedAccess describes. Their parameters are called
/// `memory`, `at`, `value` and `then`, and their tensors `Operand0`, `Result0` and so on.
struct FunctionBodies {
  std::string load;
  std::string spectral;  ///< Empty unless there are two transforms.
  std::string store;

  bool operator==(const FunctionBodies&) const = default;
};

/// What a kernel is compiled to know of one tensor. See GlobalTensor.
struct TensorType {
  const char* element = nullptr;  ///< A string literal, such as "Complex<float32>".
  bool is_conjugated = false;
  bool needs_wide_offsets = false;
  int paired_dimension = -1;
  std::vector<std::int64_t> strides{};  ///< -1 for each that is given at the launch.

  bool operator==(const TensorType&) const = default;
};

/// All that a kernel's generated functions depend on.
struct GeneratedFunctions {
  /// Source text that defines `keel::Access`, a GeneratedAccess.
  std::string source() const;
  bool operator==(const GeneratedFunctions&) const = default;

  Precision precision = Precision::float32;
  FunctionBodies bodies{};
  std::vector<TensorType> operands{};
  std::vector<TensorType> results{};
  std::optional<TensorType> spectrum{};  ///< Between two launches. The bodies call it `Spectrum`.
};

/// `BlockKernel::constants` of a generated FFT.
struct GeneratedSource : GeneratedConstants {
  std::string functions;
};

/// Identifies a generated FFT. See KernelSpec.
struct GeneratedKernelSpec {
  using Params = GeneratedParams;

  std::string name() const;
  Kernel build(Target target) const;
  bool operator==(const GeneratedKernelSpec&) const = default;

  PassShape shape;
  int batch_rank = 0;
  bool mirrors = false;
  GeneratedFunctions functions{};
};

/// Identifies the kernel that applies any of the functions alone, to lines of any length. Its
/// `Kernel::config` is the functions.
struct PointwiseKernelSpec {
  using Params = PointwiseParams;

  std::string name() const;
  Kernel build(Target target) const;
  bool operator==(const PointwiseKernelSpec&) const = default;

  GeneratedFunctions functions;
};

}  // namespace keel
