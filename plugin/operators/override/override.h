#pragma once

namespace keel {

/// Sends torch.fft's work on GPUs to Keel, or back to PyTorch. Returns the earlier setting.
bool override_torch_fft(bool enabled);
bool is_torch_fft_overridden();

}  // namespace keel
