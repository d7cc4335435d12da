#pragma once

#include <memory>

#include "plugin/state/torch_cuda.h"

namespace keel {

/// The implementation of TorchCuda. Making it does not start CUDA.
std::unique_ptr<TorchCuda> make_torch_cuda();

}  // namespace keel
