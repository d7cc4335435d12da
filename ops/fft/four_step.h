#pragma once

#include "ops/fft/schedule.h"

namespace keel {

struct FourStepPlaces {
  Place input;
  Place output;   ///< It may be the input.
  Place scratch;  ///< In the workspace, which the schedule may grow from there.
};

/// Appends the passes of a four-step FFT along the first dimension of `rows`, which alone is
/// transformed. See device/four_step.cuh. Returns why the kernels cannot do it, or null.
const char* schedule_four_step(const Problem& rows, const FourStepPlaces& places, Target target,
                               Schedule& schedule);

}  // namespace keel
