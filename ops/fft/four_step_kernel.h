// The kernels of a four-step FFT, and their launches.
#pragma once

#include <string>

#include "ops/fft/block_kernel.h"
#include "ops/fft/schedule.h"

namespace keel {

/// Identifies the kernel of one pass. See KernelSpec.
struct FourStepKernelSpec {
  using Params = FourStepParams;
  static constexpr bool kHasGeneralVariant = true;

  std::string name() const;
  Kernel build(Target target) const;
  bool operator==(const FourStepKernelSpec&) const = default;

  /// The source, constants and tables of the kernel around `block`.
  BlockKernel parts(const BlockConfig& block) const;

  PassShape shape;
  FourStepConstants pass;  ///< Without the places of its tables.
};

/// Identifies the kernel that writes a long chirp.
struct ChirpKernelSpec {
  using Params = ChirpParams;

  std::string name() const;
  Kernel build(Target target) const;
  bool operator==(const ChirpKernelSpec&) const = default;

  Precision precision;
};

/// The parameters of a pass, with or without `four_step`, apart from its pointers.
FourStepParams four_step_params(const Pass& pass, const Scales& scales);

/// `pass` has `four_step`.
void add_four_step_launch(Program& program, const Pass& pass, const Scales& scales);

/// What fills the constants of the schedule's passes, if they have any.
Setup setup_for(const Schedule& schedule);

}  // namespace keel
