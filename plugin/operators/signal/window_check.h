#pragma once

#include "plugin/operators/signal/short_time.h"

namespace keel {

/// Throws if the windows leave a sample of a synthesis with no weight.
///
/// Reading a window waits for its card. So recent ones are remembered, until they are changed in
/// place or freed. One that is first seen during a capture, or that has no values, is not checked.
void check_invertible(const ShortTime& call, const at::Tensor& window);

}  // namespace keel
