// torch.stft and torch.istft, with their arguments and refusals, for any leading dimensions.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string_view>

namespace keel {

using Integer = std::optional<std::int64_t>;
using Switch = std::optional<bool>;
using Window = std::optional<at::Tensor>;

at::Tensor stft(const at::Tensor& input, std::int64_t n_fft, Integer hop_length, Integer win_length,
                const Window& window, bool center, std::string_view pad_mode, bool normalized,
                Switch onesided, Switch return_complex, Switch align_to_window);

at::Tensor istft(const at::Tensor& input, std::int64_t n_fft, Integer hop_length,
                 Integer win_length, const Window& window, bool center, bool normalized,
                 Switch onesided, std::optional<c10::SymInt> length, bool return_complex,
                 std::optional<std::string_view> padding);

}  // namespace keel
