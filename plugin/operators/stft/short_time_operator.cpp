// keel::_short_time: its checks, its choice of the fused or the unfused form, and its derivatives.
#include <ATen/core/dispatch/Dispatcher.h>

#include <array>

#include "plugin/operators/common/definitions.h"
#include "plugin/operators/common/derivatives.h"
#include "plugin/operators/common/dtypes_and_dims.h"
#include "plugin/operators/stft/short_time.h"
#include "plugin/operators/stft/unfused_short_time.h"
#include "plugin/operators/stft/window_check.h"

namespace keel {
namespace {

using MaybeTensor = std::optional<at::Tensor>;
using ShortTimeFunction = at::Tensor(const ShortTime&, const at::Tensor&, const at::Tensor&,
                                     const at::Tensor&);

/// Applies `action` to the members that travel as one list of integers.
template <typename Call, typename Action>
auto with_settings(Call& call, Action action) {
  return action(call.mode, call.kind, call.length, call.window_length, call.hop, call.before,
                call.padding, call.scaling, call.swapped_weights, call.normalizes, call.precision);
}

/// Checks all that the kernels rely on, since anyone can call a private operator.
void check(const ShortTime& call, const at::Tensor& input, const at::Tensor& window,
           const at::Tensor& gradient) {
  const bool synthesises = call.mode == StftMode::synthesis;
  const at::ScalarType given = c10::toRealValueType(input.scalar_type());
  TORCH_CHECK(synthesises || reads_signal(call.mode), kMisused);
  TORCH_CHECK(call.kind >= Kind::c2c && call.kind <= Kind::c2r, kMisused);
  TORCH_CHECK(synthesises ? !reads_real(call.kind) : !writes_real(call.kind), kMisused);
  TORCH_CHECK(input.is_complex() != reads_real(call.kind), kMisused);
  TORCH_CHECK(is_precision(given) && is_precision(call.precision) &&
                  working_dtype(given) == working_dtype(call.precision),
              kMisused);
  TORCH_CHECK(synthesises || !call.normalizes, kMisused);
  TORCH_CHECK(call.window_length > 0 && call.window_length <= call.length, kMisused);
  TORCH_CHECK(call.hop > 0 && call.before >= 0 && input.dim() > (synthesises ? 1 : 0), kMisused);
  TORCH_SYM_CHECK(call.frames.sym_ge(1), kMisused);
  TORCH_SYM_CHECK(input.sym_size(-1).sym_eq(synthesises ? call.bins() : call.samples), kMisused);
  if (synthesises) TORCH_SYM_CHECK(input.sym_size(-2).sym_eq(call.frames), kMisused);
  TORCH_CHECK(!window.defined() || (window.device() == input.device() && window.dim() == 1 &&
                                    window.sym_size(0) == call.window_length),
              kMisused);
  TORCH_CHECK(gradient.defined() == (call.mode == StftMode::spectrogram_gradient), kMisused);
}

at::Tensor fused_or_unfused(const ShortTime& call, const at::Tensor& input,
                            const at::Tensor& window, const at::Tensor& gradient) {
  const at::Tensor fused = fused_short_time(call, input, window, gradient);
  return fused.defined() ? fused : unfused_short_time(call, input, window, gradient).contiguous();
}

at::Tensor compute_short_time(const ShortTime& call, const at::Tensor& input,
                              const at::Tensor& window, const at::Tensor& gradient) {
  if (!call.normalizes) return fused_or_unfused(call, input, window, gradient);
  const WindowCheck window_check(call, window);
  at::Tensor signal =
      input.numel() == 0 ? call.allocate(input) : fused_or_unfused(call, input, window, gradient);
  window_check.finish();
  return signal;
}

at::Tensor allocate_short_time(const ShortTime& call, const at::Tensor& input,
                               const at::Tensor& /*window*/, const at::Tensor& /*gradient*/) {
  return call.allocate(input);
}

/// Whether what is asked for is more than the fused gradients give. The unfused form then gives it.
bool needs_unfused(const ShortTime& call, const at::Tensor& input, const at::Tensor& window,
                   const at::Tensor& gradient) {
  if (needs_derivative(window) ||
      (window.defined() && window.is_complex() && needs_derivative(input)))
    return true;
  if (call.mode == StftMode::spectrogram) return has_tangent(input);
  return call.mode == StftMode::spectrogram_gradient &&
         (needs_derivative(input) || needs_derivative(gradient));
}

Backward backward_of(const ShortTime& call, at::ScalarType input_dtype) {
  const auto gradient_of = [call, input_dtype](std::size_t, const at::Tensor& gradient,
                                               const Tensors& saved) {
    const at::Tensor& window = saved[0];
    if (call.mode != StftMode::spectrogram) {
      return call.adjoint(input_dtype)(
          call.normalizes ? normalized(call, gradient, window) : gradient, window);
    }
    ShortTime backward = call;
    backward.mode = StftMode::spectrogram_gradient;
    backward.precision = c10::toRealValueType(input_dtype);
    return backward(saved[1], window, gradient);
  };
  return {gradient_of, [call, input_dtype] {
            return with_settings(call, [&](auto... settings) {
              return identity_of(settings..., call.frames, call.samples, call.power, call.eps,
                                 input_dtype);
            });
          }};
}

/// Up here the window may be a wrapper of torch.func's, with no values to read. A synthesis of an
/// empty batch takes it down to the kernel, which checks it.
void check_window(const ShortTime& call, const at::Tensor& spectra, const at::Tensor& window) {
  call(spectra.new_empty_symint({0, call.frames, call.bins()}), window.detach());
}

/// The backward pass gets a window of its own. The caller's is usually a buffer, which
/// DistributedDataParallel overwrites at each forward pass.
at::Tensor with_backward(ShortTime call, const at::Tensor& input, const at::Tensor& window) {
  at::Tensor own_window;
  if (window.defined()) {
    own_window = whole_window(call, window, input);
    if (own_window.is_same(window)) own_window = window.clone();
    call.window_length = call.length;
  }
  at::Tensor output = below_autograd(call, input, own_window);
  const at::Tensor needed = call.mode == StftMode::spectrogram ? input : at::Tensor();
  record_backward("KeelShortTimeBackward", output, {input}, {own_window, needed},
                  backward_of(call, input.scalar_type()));
  return output;
}

at::Tensor differentiate_short_time(const ShortTime& call, const at::Tensor& input,
                                    const at::Tensor& window, const at::Tensor& gradient) {
  if (needs_unfused(call, input, window, gradient)) {
    if (call.normalizes) check_window(call, input, window);
    return unfused_short_time(call, input, window, gradient);
  }
  at::Tensor output = needs_gradient(input) ? with_backward(call, input, window)
                                            : below_autograd(call, input, window, gradient);
  if (has_tangent(input)) set_tangent(output, call(tangent_of(input), window));
  return output;
}

/// Gives `Function` the signature of the schema.
template <ShortTimeFunction* Function>
at::Tensor short_time_kernel(const at::Tensor& input, const MaybeTensor& window,
                             const MaybeTensor& gradient, c10::IntArrayRef settings,
                             c10::SymInt frames, c10::SymInt samples, double power, double eps) {
  ShortTime call{
      .frames = std::move(frames), .samples = std::move(samples), .power = power, .eps = eps};
  with_settings(call, [&]<typename... Members>(Members&... members) {
    std::size_t next = 0;
    ((members = static_cast<Members>(settings.at(next++))), ...);
  });
  const at::Tensor none;
  check(call, input, window ? *window : none, gradient ? *gradient : none);
  return Function(call, input, window ? *window : none, gradient ? *gradient : none);
}

MaybeTensor if_defined(const at::Tensor& tensor) {
  return tensor.defined() ? MaybeTensor(tensor) : std::nullopt;
}

}  // namespace

Transform ShortTime::transform(std::int64_t dim) const {
  return {.dims = {dim},
          .lengths = {length},
          .output_lengths = {mode == StftMode::synthesis ? length : bins()},
          .kind = kind,
          .inverse = mode == StftMode::synthesis,
          .scaling = scaling,
          .swapped_weights = swapped_weights,
          .precision = mode == StftMode::synthesis ? working_dtype(precision) : precision};
}

ShortTime ShortTime::analysis() const {
  ShortTime analysis = *this;
  analysis.mode = StftMode::analysis;
  analysis.power = 2;
  analysis.precision = working_dtype(precision);
  return analysis;
}

ShortTime ShortTime::adjoint(at::ScalarType input_dtype) const {
  ShortTime adjoint = *this;
  adjoint.mode = mode == StftMode::synthesis ? StftMode::analysis : StftMode::synthesis;
  adjoint.kind = transposed(kind);
  adjoint.swapped_weights = !swapped_weights;
  adjoint.normalizes = false;
  adjoint.precision = c10::toRealValueType(input_dtype);
  return adjoint;
}

at::Tensor ShortTime::allocate(const at::Tensor& input) const {
  c10::SymDimVector sizes(input.sym_sizes().begin(),
                          input.sym_sizes().end() - (mode == StftMode::synthesis ? 2 : 1));
  if (writes_signal(mode)) {
    sizes.push_back(samples);
  } else {
    sizes.append({frames, bins()});
  }
  const bool is_real = mode == StftMode::spectrogram || (writes_signal(mode) && kind != Kind::c2c);
  return input.new_empty_symint(sizes, input.options().dtype(real_or_complex(precision, is_real)));
}

at::Tensor ShortTime::operator()(const at::Tensor& input, const at::Tensor& window,
                                 const at::Tensor& gradient) const {
  static const auto handle = c10::Dispatcher::singleton()
                                 .findSchemaOrThrow("keel::_short_time", "")
                                 .typed<decltype(short_time_kernel<compute_short_time>)>();
  const auto settings = with_settings(
      *this, [](auto... members) { return std::array{static_cast<std::int64_t>(members)...}; });
  return handle.call(input, if_defined(window), if_defined(gradient), settings, frames, samples,
                     power, eps);
}

void define_short_time(torch::Library& library) {
  define_primitive(library, "_short_time",
                   "(Tensor self, Tensor? window, Tensor? gradient, int[] settings, SymInt frames, "
                   "SymInt samples, float power, float eps) -> Tensor",
                   short_time_kernel<compute_short_time>, short_time_kernel<allocate_short_time>,
                   short_time_kernel<differentiate_short_time>);
}

}  // namespace keel
