#pragma once

#include "plugin/operators/fft/transform.h"

namespace keel {

/// The order in memory, outermost first, of the result that PyTorch's cuFFT path would give.
/// Compiled graphs assert it, and programs may `view` it.
c10::DimVector torch_order(const at::Tensor& input, const Transform& transform);

/// The same for an input of this layout. `is_aligned` says whether it starts at an even element.
c10::DimVector torch_order(c10::IntArrayRef sizes, c10::IntArrayRef strides, c10::IntArrayRef dims,
                           Kind kind, bool is_aligned = true);

}  // namespace keel
