#pragma once

#include <torch/library.h>

namespace keel {

/// The private operators that the passes of torch_keel._compile ask and emit.
void define_generated_operators(torch::Library& library);

}  // namespace keel
