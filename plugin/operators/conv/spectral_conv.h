#pragma once

#include <torch/library.h>

namespace keel {

/// Defines `keel::spectral_conv`.
void define_spectral_conv(torch::Library& library);

}  // namespace keel
