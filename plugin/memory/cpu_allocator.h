#pragma once

#include "allocator/host/cpu_pool.h"

namespace keel {

/// From now on, PyTorch's larger CPU tensors come from `pool`, which must never be destroyed. It
/// can be called once.
void use_cpu_pool(CpuPool& pool);

}  // namespace keel
