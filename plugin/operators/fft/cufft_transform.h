// A transform that Keel's kernels do not take. It has one plan, however many steps it needs.
#pragma once

#include "plugin/operators/fft/output_layout.h"
#include "plugin/operators/fft/transform.h"

namespace keel {

/// `reason` is what `explain` will give.
at::Tensor transform_by_cufft(const at::Tensor& input, const Transform& transform,
                              const OutputLayout& layout, const char* reason);

}  // namespace keel
