// Skips the dispatcher, which takes a good part of a small transform's time.
#pragma once

#include "plugin/compat/dispatch_state.h"
#include "plugin/operators/common/derivatives.h"
#include "plugin/operators/fft/gpu_transform.h"

namespace keel {

/// Whether nothing but the CUDA kernel would act on a call.
inline bool needs_no_dispatch(const at::Tensor& input) {
  return input.is_cuda() && compat::goes_straight_to_backend(input) && !needs_derivative(input);
}

/// The same as `transform(input)`.
inline at::Tensor call_directly_if_possible(const Transform& transform, const at::Tensor& input) {
  if (!needs_no_dispatch(input)) return transform(input);
  transform.check(input);
  const BelowAutograd untracked;
  return transform_on_gpu(input, transform, OutputLayout(input, transform));
}

}  // namespace keel
