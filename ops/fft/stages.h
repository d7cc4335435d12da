#pragma once

#include <vector>

#include "ops/fft/device/stage.cuh"
#include "ops/fft/pass_shape.h"

namespace keel {

/// The lists of stages that can transform along one axis of a pass: one for each way of factoring
/// that is worth a look. Their FFTs per block, threads, pitches and tables are not yet set.
std::vector<std::vector<Stage>> candidate_stages(const PassShape& shape, int axis);

/// The one of those that has `shape.radices` and no stage that only copies.
std::vector<Stage> essential_stages(const PassShape& shape, int axis);

/// Those of the forward FFT along `axis`.
Radices radices_of(const std::vector<Stage>& stages, int axis);

}  // namespace keel
