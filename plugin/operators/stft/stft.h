// torch.stft and torch.istft, with their arguments and refusals, for any leading dimensions.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string_view>

#include "plugin/operators/stft/short_time.h"

namespace keel {

using Integer = std::optional<std::int64_t>;
using Switch = std::optional<bool>;
using Window = std::optional<at::Tensor>;

/// A call whose arguments have been accepted, and which has launched no transform yet.
struct PreparedStft {
  /// The result is no view unless `as_real`, so it can be changed in place wherever PyTorch's can.
  at::Tensor run() const;

  ShortTime call;
  at::Tensor input;
  at::Tensor window;
  bool as_real = false;  ///< For `return_complex=False` in stft.
};

/// Both throw c10::Error for arguments that Keel does not take.
PreparedStft prepare_stft(const at::Tensor& input, std::int64_t n_fft, Integer hop_length,
                          Integer win_length, const Window& window, bool center,
                          std::string_view pad_mode, bool normalized, Switch onesided,
                          Switch return_complex, Switch align_to_window);
PreparedStft prepare_istft(const at::Tensor& input, std::int64_t n_fft, Integer hop_length,
                           Integer win_length, const Window& window, bool center, bool normalized,
                           Switch onesided, std::optional<c10::SymInt> length, bool return_complex,
                           std::optional<std::string_view> padding);

/// Defines `stft`, `istft` and `spectrogram`, and the primitive under them.
void define_stft_operators(torch::Library& library);

}  // namespace keel
