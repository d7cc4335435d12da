#pragma once

#include <torch/library.h>

namespace keel {

/// Replaces the functions of torch.fft, for the calls in which Keel can save a pass over memory.
void override_fft_composites(torch::Library& aten);

}  // namespace keel
