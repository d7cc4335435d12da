// Splits a transform into calls of cuFFT, which takes three dimensions at most. One that has an
// `order` is split where PyTorch would, so that PyTorch's layout of the result costs no copy.
#pragma once

#include <c10/util/SmallVector.h>

#include "plugin/operators/fft/staged_transform.h"

namespace keel {

using Steps = c10::SmallVector<Step, 2>;

/// Each step takes the result of the one before. There are none if the result is all zeros.
Steps split_transform(const at::Tensor& input, const Transform& transform,
                      const OutputLayout& layout);

}  // namespace keel
