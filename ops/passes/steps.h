#pragma once

#include <vector>

#include "ops/kernels/step.cuh"
#include "ops/passes/pass_shape.h"

namespace keel {

/// The lists of steps that can transform along one axis of a pass: one for each way of factoring
/// that is worth a look. Their lanes, slots, pitches and tables are not yet set.
std::vector<std::vector<Step>> ways_to_transform(const PassShape& shape, int axis);

}  // namespace keel
