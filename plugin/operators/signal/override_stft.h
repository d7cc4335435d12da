#pragma once

#include <torch/library.h>

#include <atomic>

namespace keel {

/// Adds Keel's kernels for aten::stft and aten::istft on cards. They hand each call back to PyTorch
/// while `is_on` is false.
void override_stft(torch::Library& aten, const std::atomic<bool>& is_on);

}  // namespace keel
