// Plans a plain FFT for Keel's kernels, or says why cuFFT must have it. Every function here is
// pure, so the same call on the same GPU always gets the same plan, and with it the same bits.
#pragma once

#include <cstddef>
#include <string>

#include "ops/fft/scales.h"
#include "ops/fft/schedule.h"
#include "runtime/driver.h"

namespace keel {

/// Identifies the kernel of one pass of a plain FFT. See KernelSpec.
struct FftKernelSpec {
  using Params = FftParams;
  static constexpr bool kHasGeneralVariant = true;  ///< For lines.

  std::string name() const { return to_string(shape); }
  Kernel build(Target target) const;
  bool operator==(const FftKernelSpec&) const = default;

  PassShape shape;
};

/// Why a GPU can run none of Keel's kernels, or null.
const char* why_no_kernels(const DeviceProperties& gpu);

/// The passes for a problem that Keel's kernels can do.
Planned<Schedule> choose_schedule(const Problem& problem, const DeviceProperties& gpu);

/// Why a schedule has the passes that it has, in words that follow "because".
const char* explain_schedule(const Schedule& schedule);

/// The launches of the schedule that `choose_schedule` gives.
Planned<Program> plan_fft(const Problem& problem, const FftScaling& scaling,
                          const DeviceProperties& gpu);

}  // namespace keel
