// Plans one pass of an FFT whose load, store and work on the spectrum are given as source text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ops/fft/scales.h"
#include "ops/generated/kernel_spec.h"
#include "ops/plan/planned.h"
#include "ops/plan/program.h"
#include "runtime/driver.h"

namespace keel {

/// The transforms of a pass, apart from their functions and tensors. No size is zero.
struct GeneratedPass {
  struct Transform {
    Kind kind = Kind::c2c;
    FftScaling scaling{};
  };

  /// One, or two along the same line with the spectral function between them. The two must then be
  /// an R2C and a C2R, or both two-sided.
  std::vector<Transform> transforms{};
  std::vector<std::int64_t> lengths{};       ///< One or two, as in `PassShape::lengths`.
  std::vector<std::int64_t> batch{};         ///< Its sizes, from the innermost.
  Precision precision = Precision::float32;  ///< The working precision.
  /// Where neighbouring threads should read and write. It changes only the speed.
  Innermost input = Innermost::first_axis;
  Innermost output = Innermost::first_axis;
  /// Its functions serve any length, and a later call may have another. It then has one axis.
  bool has_dynamic_length = false;
};

/// An operand or a result.
struct GeneratedTensor {
  const char* element;  ///< As in TensorType.
  std::size_t element_size;
  bool is_complex;
  bool is_conjugated;
  std::uintptr_t address;  ///< Only its alignment matters.
  std::span<const std::int64_t> sizes;
  std::span<const std::int64_t> strides;
};

struct GeneratedProblem {
  GeneratedPass pass;
  FunctionBodies bodies;
  std::vector<GeneratedTensor> operands;
  std::vector<GeneratedTensor> results;  ///< The last is one that the store writes.
  std::vector<int> sizes{};              ///< As in GeneratedArguments.
  /// Compiles a kernel for just these strides. Otherwise it knows only which are 0 or 1.
  bool has_static_strides = false;
};

/// Why a pass should stay a plain FFT among other kernels, or null. With `force_kernels`, a pass
/// may be however small.
const char* why_not_generated(const GeneratedPass& pass, const DeviceProperties& gpu,
                              bool force_kernels);

/// The program's operands are the problem's operands and then its results. It takes any pass that
/// `why_not_generated` has accepted with another batch. With another length, it may instead leave
/// the pass to `plan_pointwise` and plain FFTs.
Planned<Program> plan_generated(const GeneratedProblem& problem, const DeviceProperties& gpu,
                                bool force_kernels);

/// A dense matrix with a line for each FFT of the batch, in the working precision.
struct GeneratedLines {
  std::int64_t points;
  bool is_real;
  bool is_batch_innermost;
};

/// Applies one function to the lines, which are the program's output: the load writes them, the
/// store reads them, and the spectral function does both. Its operands are as above.
Planned<Program> plan_pointwise(const GeneratedProblem& problem, GeneratedFunction function,
                                GeneratedLines lines);

}  // namespace keel
