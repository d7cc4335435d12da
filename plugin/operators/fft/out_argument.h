// What out= means for a transform.
#pragma once

#include <string>

#include "plugin/operators/fft/transform.h"

namespace keel {

/// Throws unless `out` can take the result, real or complex, of the transform called `name`.
void check_out(const std::string& name, const at::Tensor& input, const at::Tensor& out, bool real);

/// Has the kernels write to `out`. False if it needs resizing or converting, or if something that
/// watches the operators would miss the write.
bool transform_straight_into(const at::Tensor& input, const Transform& transform, at::Tensor& out);

/// Resizes `out` if it has to.
void copy_into(const at::Tensor& result, const at::Tensor& out);

}  // namespace keel
