// torch.stft and torch.istft are composites, so they are replaced at the backend's key and at its
// Autograd key together. At the first alone they would have no gradient.
#include "plugin/operators/signal/override_stft.h"

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/istft_ops.h>
#include <ATen/ops/stft_ops.h>

#include "plugin/operators/signal/stft.h"

namespace keel {
namespace {

const std::atomic<bool>* override_switch = nullptr;

/// Keel takes what it answers just as PyTorch does. Traced calls go back too, so that no cached
/// graph comes to need Keel. Their transforms still reach it.
bool is_for_keel(const at::Tensor& input, const Window& window, std::int64_t least_dimensions) {
  const auto is_usual = [](const at::Tensor& tensor) {
    const at::ScalarType type = c10::toRealValueType(tensor.scalar_type());
    return !at::isTensorSubclassLike(tensor) && (type == at::kFloat || type == at::kDouble) &&
           tensor.numel() > 0;
  };
  return *override_switch && is_usual(input) &&
         (!window || !window->defined() || is_usual(*window)) &&
         (input.dim() == least_dimensions || input.dim() == least_dimensions + 1);
}

/// A key that still leads to the composite, and under a compiler to its version for symbolic sizes.
c10::DispatchKeySet composite_keys() {
  const c10::DispatchKeySet keys(c10::DispatchKey::CPU);
  constexpr auto kPython = c10::DispatchKey::PythonDispatcher;
  return c10::impl::tls_is_dispatch_key_included(kPython) ? keys.add(kPython) : keys;
}

at::Tensor centered_stft(const at::Tensor& input, std::int64_t n_fft, Integer hop, Integer width,
                         const Window& window, bool center, std::string_view pad_mode,
                         bool normalized, Switch onesided, Switch return_complex, Switch aligned) {
  if (is_for_keel(input, window, 1)) {
    return keel::stft(input, n_fft, hop, width, window, center, pad_mode, normalized, onesided,
                      return_complex, aligned);
  }
  return at::_ops::stft_center::redispatch(composite_keys(), input, n_fft, hop, width, window,
                                           center, pad_mode, normalized, onesided, return_complex,
                                           aligned);
}

/// This is what torch.stft calls, after it has padded.
at::Tensor padded_stft(const at::Tensor& input, std::int64_t n_fft, Integer hop, Integer width,
                       const Window& window, bool normalized, Switch onesided,
                       Switch return_complex, Switch aligned) {
  if (is_for_keel(input, window, 1)) {
    return keel::stft(input, n_fft, hop, width, window, /*center=*/false, "constant", normalized,
                      onesided, return_complex, aligned);
  }
  return at::_ops::stft::redispatch(composite_keys(), input, n_fft, hop, width, window, normalized,
                                    onesided, return_complex, aligned);
}

at::Tensor inverse_stft(const at::Tensor& input, std::int64_t n_fft, Integer hop, Integer width,
                        const Window& window, bool center, bool normalized, Switch onesided,
                        Integer length, bool return_complex) {
  if (is_for_keel(input, window, 2)) {
    return keel::istft(input, n_fft, hop, width, window, center, normalized, onesided, length,
                       return_complex, std::nullopt);
  }
  return at::_ops::istft::redispatch(composite_keys(), input, n_fft, hop, width, window, center,
                                     normalized, onesided, length, return_complex);
}

}  // namespace

void override_stft(torch::Library& aten, const std::atomic<bool>& is_on) {
  override_switch = &is_on;
  for (const auto key : {c10::DispatchKey::CUDA, c10::DispatchKey::AutogradCUDA}) {
    aten.impl("stft", key, TORCH_FN(padded_stft));
    aten.impl("stft.center", key, TORCH_FN(centered_stft));
    aten.impl("istft", key, TORCH_FN(inverse_stft));
  }
}

}  // namespace keel
