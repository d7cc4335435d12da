#include "plugin/operators/stft.h"

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/pad.h>
#include <ATen/ops/view_as_real.h>

#include "plugin/operators/composite.h"
#include "plugin/operators/fft.h"

namespace keel {
namespace {

using Integer = std::optional<std::int64_t>;
using Switch = std::optional<bool>;

/// ATen reflects only in a batch of channels, so the leading dimensions become one.
at::Tensor pad_ends(const at::Tensor& signal, std::int64_t before, std::int64_t after,
                    std::string_view mode) {
  c10::SymDimVector sizes(signal.sym_sizes().begin(), signal.sym_sizes().end());
  c10::SymInt rows = 1;
  for (std::size_t dim = 0; dim + 1 < sizes.size(); ++dim) rows *= sizes[dim];
  const at::Tensor batch = signal.reshape_symint({rows, 1, sizes.back()});
  sizes.back() += before + after;
  return at::pad(batch, {before, after}, mode).view_symint(sizes);
}

void check_window(const at::Tensor& window, const at::Tensor& input, std::int64_t length) {
  TORCH_CHECK(window.device() == input.device(), "stft input and window must be on the same device",
              " but got self on ", input.device(), " and window on ", window.device());
  TORCH_CHECK(window.dim() == 1 && window.sym_size(0) == length,
              "stft: expected a 1D window tensor of size equal to win_length=", length,
              ", but got window with size ", window.sym_sizes());
}

at::Tensor stft(const at::Tensor& input, std::int64_t n_fft, Integer hop_length, Integer win_length,
                const std::optional<at::Tensor>& window, bool center, std::string_view pad_mode,
                bool normalized, Switch onesided, Switch return_complex, Switch align_to_window) {
  TORCH_CHECK_TYPE(input.defined(), "stft expects a tensor, but got None");
  const std::int64_t hop = hop_length.value_or(n_fft / 4);
  const std::int64_t width = win_length.value_or(n_fft);
  const bool is_complex = input.is_complex() || (window && window->is_complex());
  TORCH_CHECK(input.is_floating_point() || input.is_complex(),
              "stft: expected a tensor of floating point or complex values");
  TORCH_CHECK(input.dim() > 0, "stft: expected a tensor with at least one dimension");
  TORCH_CHECK(n_fft > 0, "stft: expected 0 < n_fft, but got n_fft=", n_fft);
  TORCH_CHECK(hop > 0, "stft: expected hop_length > 0, but got hop_length=", hop);
  TORCH_CHECK(width > 0 && width <= n_fft,
              "stft: expected 0 < win_length <= n_fft, but got win_length=", width);
  TORCH_CHECK(return_complex || is_complex,
              "stft requires the return_complex parameter be given for real inputs.");
  TORCH_CHECK(!is_complex || !onesided.value_or(false),
              "Cannot have onesided output if window or input is complex");
  TORCH_CHECK(!center || !align_to_window,
              "stft align_to_window should only be set when center = false.");
  if (window) check_window(*window, input, width);

  const std::int64_t before = (n_fft - width) / 2;
  const std::int64_t after = n_fft - width - before;
  at::Tensor signal = center ? pad_ends(input, n_fft / 2, n_fft / 2, pad_mode) : input;
  TORCH_SYM_CHECK(signal.sym_size(-1).sym_ge(n_fft),
                  "stft: expected 0 < n_fft <= ", signal.sym_size(-1), ", but got n_fft=", n_fft);
  if (align_to_window.value_or(false)) signal = at::constant_pad_nd(signal, {before, after});
  at::Tensor frames = signal.unfold(-1, n_fft, hop);
  if (window || width < n_fft) {
    const at::Tensor taper = window ? *window : input.new_ones({width});
    frames = frames.mul(width < n_fft ? at::constant_pad_nd(taper, {before, after}) : taper);
  }
  const Fft fft{"stft",
                onesided.value_or(!is_complex) ? Kind::real_to_half : Kind::complex_to_complex,
                /*inverse=*/false};
  const at::Tensor spectra =
      fft_1d(fft, frames, std::nullopt, -1, {.norm = normalized ? "ortho" : "backward"}).mT();
  return return_complex.value_or(true) ? spectra : at::view_as_real(spectra);
}

}  // namespace

void define_stft(torch::Library& library) {
  define_composite(library, "stft",
                   "(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, "
                   "Tensor? window=None, bool center=True, str pad_mode=\"reflect\", "
                   "bool normalized=False, bool? onesided=None, bool? return_complex=None, "
                   "bool? align_to_window=None) -> Tensor",
                   &stft);
}

}  // namespace keel
