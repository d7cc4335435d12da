// PyTorch calls cuFFT twice for some transforms, and the layout of its result shows that. In one
// call, that layout would cost a copy, so a transform that has to give it is split likewise.
#pragma once

#include <optional>

#include "plugin/operators/fft/output_layout.h"
#include "plugin/operators/fft/transform.h"

namespace keel {

using RunTransform = at::Tensor (*)(const at::Tensor& input, const Transform& transform);

/// Calls `run` for each of the two steps. Empty if the transform is better left whole.
std::optional<at::Tensor> transform_in_two_steps(const at::Tensor& input,
                                                 const Transform& transform,
                                                 const OutputLayout& layout, RunTransform run);

}  // namespace keel
