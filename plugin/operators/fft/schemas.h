#pragma once

#include <torch/library.h>

#include "plugin/operators/fft/fft.h"

namespace keel {

/// The transform of a name such as "rfft2", which lasts for good, or null.
const Fft* find_fft(std::string_view name);

/// Defines `_transform`, and the eighteen transforms of torch.fft over it.
void define_fft_operators(torch::Library& library);

/// These two give `_transform` its kernels for each device. `define_fft_operators` calls them.
void implement_cpu_and_shape(torch::Library& library);
void implement_cuda(torch::Library& library);

}  // namespace keel
