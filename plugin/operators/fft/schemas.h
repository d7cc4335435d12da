#pragma once

#include <torch/library.h>

namespace keel {

/// Defines `_transform`, and the eighteen transforms of torch.fft over it.
void define_fft_operators(torch::Library& library);

/// These two give `_transform` its kernels for each device. `define_fft_operators` calls them.
void implement_cpu_and_shape(torch::Library& library);
void implement_cuda(torch::Library& library);

}  // namespace keel
