#pragma once

#include <vector>

#include "runtime/driver.h"

namespace keel::compat {

/// The blocks that PyTorch allocates once and uses ever after: cuBLAS's workspaces and, before
/// 2.12, the default generator's seed and offset for graphs. They get whichever tag is set at a
/// stream's first matmul or a device's first capture. Graphs hold their addresses.
std::vector<Address> persistent_blocks(DeviceId device);

}  // namespace keel::compat
