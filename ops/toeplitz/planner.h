// Plans a 16-bit convolution as one launch of matrix products on tensor cores.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "ops/conv/planner.h"
#include "ops/toeplitz/params.cuh"
#include "runtime/driver.h"

namespace keel {

/// Identifies the kernel. See KernelSpec.
struct ToeplitzKernelSpec {
  using Params = ToeplitzParams;

  std::string name() const;
  Kernel build(Target target) const;
  bool operator==(const ToeplitzKernelSpec&) const = default;

  Precision element;  ///< Of the signal and the results.
  Precision tap;
  /// The most samples in a window, and taps in a filter. It sets the shared memory alone, so one
  /// compilation serves them all.
  int capacity;
};

/// The program's input is the signal, and its one operand the filters. Given what FFTs would take,
/// it is unsupported unless it is faster, for a signal that starts on a multiple of 16 bytes.
Planned<Program> plan_toeplitz(const ConvProblem& problem, const DeviceProperties& gpu,
                               std::optional<double> ffts_nanoseconds_per_row = std::nullopt);

}  // namespace keel
