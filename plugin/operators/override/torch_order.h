#pragma once

#include "plugin/operators/fft/transform.h"

namespace keel {

/// The order in memory, outermost first, of the result that PyTorch's cuFFT path would give.
/// Compiled graphs assert it, and programs may `view` it.
c10::DimVector torch_order(const at::Tensor& input, const Transform& transform);

}  // namespace keel
