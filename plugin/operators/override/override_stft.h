#pragma once

#include <torch/library.h>

namespace keel {

/// Replaces the composite kernels of aten::stft and aten::istft. The new ones fuse eager calls on a
/// GPU while the override is on, and hand all else to PyTorch's.
void override_stft(torch::Library& aten);

}  // namespace keel
