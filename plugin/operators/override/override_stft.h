#pragma once

#include <torch/library.h>

#include <atomic>

namespace keel {

/// Replaces the composite kernels of aten::stft and aten::istft. The new ones fuse eager calls on a
/// GPU while `is_on` is true, and hand all else to PyTorch's.
void override_stft(torch::Library& aten, const std::atomic<bool>& is_on);

}  // namespace keel
