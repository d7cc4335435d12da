#pragma once

#include "ops/fft/problem.h"
#include "plugin/operators/fft/transform.h"

namespace keel {

/// Describes a transform to the planners. The sizes and the strides are the output's.
Problem problem_of(const at::Tensor& input, const Transform& transform, c10::IntArrayRef sizes,
                   c10::IntArrayRef strides);

}  // namespace keel
