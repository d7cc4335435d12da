#include "plugin/operators/signal/short_time.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <array>

#include "plugin/operators/definitions.h"
#include "plugin/operators/derivatives.h"
#include "plugin/operators/signal/staged_short_time.h"
#include "plugin/operators/signal/window_check.h"
#include "plugin/operators/types_and_dims.h"

namespace keel {
namespace {

using MaybeTensor = std::optional<at::Tensor>;
using ShortTimeKernel = at::Tensor(const ShortTime&, const at::Tensor&, const at::Tensor&,
                                   const at::Tensor&);

/// Applies `action` to the members that travel as one list of integers.
template <typename Call, typename Action>
auto with_settings(Call& call, Action action) {
  return action(call.role, call.kind, call.length, call.window_length, call.hop, call.before,
                call.padding, call.scaling, call.swapped_weights, call.normalizes, call.precision);
}

/// The kernels rely on all of this.
void check(const ShortTime& call, const at::Tensor& input, const at::Tensor& window,
           const at::Tensor& gradient) {
  const bool synthesises = call.role == Role::synthesis;
  const at::ScalarType given = c10::toRealValueType(input.scalar_type());
  TORCH_CHECK(synthesises || reads_frames(call.role), kMisused);
  TORCH_CHECK(call.kind >= Kind::complex_to_complex && call.kind <= Kind::half_to_real, kMisused);
  TORCH_CHECK(synthesises ? !reads_real(call.kind) : !writes_real(call.kind), kMisused);
  TORCH_CHECK(input.is_complex() != reads_real(call.kind), kMisused);
  TORCH_CHECK(is_precision(given) && is_precision(call.precision) &&
                  working_type(given) == working_type(call.precision),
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
  TORCH_CHECK(gradient.defined() == (call.role == Role::spectrogram_gradient), kMisused);
}

at::Tensor fused_or_staged(const ShortTime& call, const at::Tensor& input, const at::Tensor& window,
                           const at::Tensor& gradient) {
  const at::Tensor fused = fused_short_time(call, input, window, gradient);
  return fused.defined() ? fused : staged_short_time(call, input, window, gradient).contiguous();
}

at::Tensor compute_short_time(const ShortTime& call, const at::Tensor& input,
                              const at::Tensor& window, const at::Tensor& gradient) {
  if (!call.normalizes) return fused_or_staged(call, input, window, gradient);
  const WindowCheck window_check(call, window);
  at::Tensor signal =
      input.numel() == 0 ? call.allocate(input) : fused_or_staged(call, input, window, gradient);
  window_check.finish();
  return signal;
}

at::Tensor allocate_short_time(const ShortTime& call, const at::Tensor& input,
                               const at::Tensor& /*window*/, const at::Tensor& /*gradient*/) {
  return call.allocate(input);
}

/// Whether what is asked for is more than the fused gradients give. The stages then give it.
bool needs_stages(const ShortTime& call, const at::Tensor& input, const at::Tensor& window,
                  const at::Tensor& gradient) {
  if (needs_derivative(window) ||
      (window.defined() && window.is_complex() && needs_derivative(input)))
    return true;
  if (call.role == Role::spectrogram) return has_tangent(input);
  return call.role == Role::spectrogram_gradient &&
         (needs_derivative(input) || needs_derivative(gradient));
}

Backward backward_of(const ShortTime& call, at::ScalarType input_type) {
  const auto gradient_of = [call, input_type](std::size_t, const at::Tensor& gradient,
                                              const Tensors& saved) {
    const at::Tensor& window = saved[0];
    if (call.role != Role::spectrogram) {
      return call.adjoint(input_type)(
          call.normalizes ? normalized(call, gradient, window) : gradient, window);
    }
    ShortTime back = call;
    back.role = Role::spectrogram_gradient;
    back.precision = c10::toRealValueType(input_type);
    return back(saved[1], window, gradient);
  };
  return {gradient_of, [call, input_type] {
            return with_settings(call, [&](auto... settings) {
              return identity_of(settings..., call.frames, call.samples, call.power, call.eps,
                                 input_type);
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
  const at::Tensor needed = call.role == Role::spectrogram ? input : at::Tensor();
  record_backward("KeelShortTimeBackward", output, {input}, {own_window, needed},
                  backward_of(call, input.scalar_type()));
  return output;
}

at::Tensor differentiate_short_time(const ShortTime& call, const at::Tensor& input,
                                    const at::Tensor& window, const at::Tensor& gradient) {
  if (needs_stages(call, input, window, gradient)) {
    if (call.normalizes) check_window(call, input, window);
    return staged_short_time(call, input, window, gradient);
  }
  at::Tensor output = needs_gradient(input) ? with_backward(call, input, window)
                                            : below_autograd(call, input, window, gradient);
  if (has_tangent(input)) set_tangent(output, call(tangent_of(input), window));
  return output;
}

/// Gives `Kernel` the signature of the schema.
template <ShortTimeKernel* Kernel>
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
  return Kernel(call, input, window ? *window : none, gradient ? *gradient : none);
}

MaybeTensor if_defined(const at::Tensor& tensor) {
  return tensor.defined() ? MaybeTensor(tensor) : std::nullopt;
}

}  // namespace

Transform ShortTime::transform(std::int64_t dim) const {
  return {.dims = {dim},
          .lengths = {length},
          .output_lengths = {role == Role::synthesis ? length : bins()},
          .kind = kind,
          .inverse = role == Role::synthesis,
          .scaling = scaling,
          .swapped_weights = swapped_weights,
          .precision = role == Role::synthesis ? working_type(precision) : precision};
}

ShortTime ShortTime::analysis() const {
  ShortTime analysis = *this;
  analysis.role = Role::analysis;
  analysis.power = 2;
  analysis.precision = working_type(precision);
  return analysis;
}

ShortTime ShortTime::adjoint(at::ScalarType input_type) const {
  ShortTime adjoint = *this;
  adjoint.role = role == Role::synthesis ? Role::analysis : Role::synthesis;
  adjoint.kind = transposed(kind);
  adjoint.swapped_weights = !swapped_weights;
  adjoint.normalizes = false;
  adjoint.precision = c10::toRealValueType(input_type);
  return adjoint;
}

at::Tensor ShortTime::allocate(const at::Tensor& input) const {
  c10::SymDimVector sizes(input.sym_sizes().begin(),
                          input.sym_sizes().end() - (role == Role::synthesis ? 2 : 1));
  if (adds_frames(role)) {
    sizes.push_back(samples);
  } else {
    sizes.append({frames, bins()});
  }
  const bool is_real =
      role == Role::spectrogram || (adds_frames(role) && kind != Kind::complex_to_complex);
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
