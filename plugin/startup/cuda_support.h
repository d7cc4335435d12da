#pragma once

#include "plugin/settings/settings.h"
#include "plugin/state/cuda_backend.h"

namespace keel {

/// Does not start CUDA. A build without CUDA links no_cuda_support.cpp, where it is empty.
CudaBackend make_cuda_backend(const Settings& settings);

}  // namespace keel
