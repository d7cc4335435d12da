#pragma once

#include <torch/library.h>

namespace keel {

/// Defines `keel::spectral_conv` and its primitive.
void define_modes_operators(torch::Library& library);

}  // namespace keel
