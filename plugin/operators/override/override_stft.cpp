#include "plugin/operators/override/override_stft.h"

#include "plugin/compat/aten_kernels.h"
#include "plugin/compat/dispatch_state.h"
#include "plugin/operators/override/diversion.h"
#include "plugin/operators/stft/stft.h"

namespace keel {
namespace {

bool is_plain(const at::Tensor& tensor) {
  const at::ScalarType dtype = c10::toRealValueType(tensor.scalar_type());
  return !compat::is_subclass_like(tensor) && !tensor.is_nested() &&
         (dtype == at::kFloat || dtype == at::kDouble) && tensor.numel() > 0;
}

bool has_window(const Window& window) { return window && window->defined(); }

bool is_for_keel(const at::Tensor& input, const Window& window, std::int64_t min_dimensions) {
  return may_divert(input) && is_plain(input) && (!has_window(window) || is_plain(*window)) &&
         (input.dim() == min_dimensions || input.dim() == min_dimensions + 1);
}

// The warnings begin as PyTorch's do, because programs filter them by their first words.

at::Tensor stft(const at::Tensor& input, std::int64_t n_fft, Integer hop, Integer width,
                const Window& window, bool center, std::string_view pad_mode, bool normalized,
                Switch onesided, Switch return_complex, Switch aligned) {
  const auto prepared = is_for_keel(input, window, 1)
                            ? if_accepted(prepare_stft, input, n_fft, hop, width, window, center,
                                          pad_mode, normalized, onesided, return_complex, aligned)
                            : std::nullopt;
  if (!prepared) {
    return compat::aten::stft(input, n_fft, hop, width, window, center, pad_mode, normalized,
                              onesided, return_complex, aligned);
  }
  if (!has_window(window)) {
    TORCH_WARN_ONCE(
        "A window was not provided. stft uses a rectangular one, which leaks between "
        "bins. Pass window=torch.ones(n_fft) if that is what you want.");
  }
  if (prepared->as_real) {
    TORCH_WARN_ONCE(
        "stft with return_complex=False is deprecated. Pass return_complex=True, and "
        "call torch.view_as_real on the result.");
  }
  return prepared->run();
}

at::Tensor istft(const at::Tensor& input, std::int64_t n_fft, Integer hop, Integer width,
                 const Window& window, bool center, bool normalized, Switch onesided,
                 Integer length, bool return_complex) {
  const auto prepared =
      is_for_keel(input, window, 2)
          ? if_accepted(prepare_istft, input, n_fft, hop, width, window, center, normalized,
                        onesided, length, return_complex, std::nullopt)
          : std::nullopt;
  if (!prepared) {
    return compat::aten::istft(input, n_fft, hop, width, window, center, normalized, onesided,
                               length, return_complex);
  }
  if (!has_window(window)) {
    TORCH_WARN_ONCE(
        "A window was not provided. istft uses a rectangular one. Pass the window that "
        "stft was given.");
  }
  const ShortTime& call = prepared->call;
  if (call.before + call.samples > call.span()) {
    TORCH_WARN_ONCE(
        "The length of signal is shorter than the length parameter. istft fills the "
        "rest with zeros. Check center and hop_length.");
  }
  return prepared->run();
}

}  // namespace

void override_stft(torch::Library& aten) {
  // The overload without `center`, which torch.stft calls after it has padded, calls this one.
  aten.impl("stft.center", c10::DispatchKey::CompositeImplicitAutograd, TORCH_FN(stft));
  aten.impl("istft", c10::DispatchKey::CompositeImplicitAutograd, TORCH_FN(istft));
}

}  // namespace keel
