// The modes of fftconv, as ranges of the full convolution.
#include "plugin/operators/conv/fftconv.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>

#include "plugin/compat/dispatch_state.h"
#include "plugin/operators/common/definitions.h"
#include "plugin/operators/common/result_dtypes.h"
#include "plugin/operators/common/symbolic_sizes.h"
#include "plugin/operators/conv/convolve.h"
#include "plugin/state/process_state.h"

namespace keel {
namespace {

void check_operands(const at::Tensor& signal, const at::Tensor& kernel) {
  TORCH_CHECK_TYPE(signal.defined() && kernel.defined(), "fftconv expects tensors, but got None");
  TORCH_CHECK(signal.device() == kernel.device(), "fftconv: the kernel is on ", kernel.device(),
              ", but the signal is on ", signal.device(), '.');
  const auto shapes = [&] {
    return c10::str("a signal of ", signal.sym_sizes(), " and a kernel of ", kernel.sym_sizes());
  };
  for (const at::Tensor& operand : {signal, kernel}) {
    const c10::SymInt size = operand.dim() > 0 ? operand.sym_size(-1) : 0;
    TORCH_SYM_CHECK(size.sym_gt(0), "fftconv needs a last dimension that is not empty, but got ",
                    shapes(), '.');
  }
  for (std::int64_t dim = -2; dim >= -std::min(signal.dim(), kernel.dim()); --dim) {
    const c10::SymInt one = signal.sym_size(dim);
    const c10::SymInt other = kernel.sym_size(dim);
    if (known_equal(one, 1) || known_equal(other, 1)) continue;
    TORCH_SYM_CHECK(one.sym_eq(other),
                    "fftconv: all but the last dimension must broadcast, but got ", shapes(), '.');
  }
}

at::Tensor with_dimensions(at::Tensor tensor, std::int64_t count) {
  while (tensor.dim() < count) tensor = tensor.unsqueeze(0);
  return tensor;
}

/// Taps that are a period apart meet the same samples.
at::Tensor wrapped(const at::Tensor& taps, const c10::SymInt& period) {
  const c10::SymInt size = taps.sym_size(-1);
  if (known_at_most(size, period)) return taps;
  const c10::SymInt periods = (size + period - 1) / period;
  return at::constant_pad_nd_symint(in_working_dtype(taps), {0, periods * period - size})
      .unflatten_symint(-1, {periods, period})
      .sum(-2);
}

at::Tensor fftconv(const at::Tensor& input, const at::Tensor& kernel, std::string_view mode) {
  ProcessState::instance().check_usable();
  check_operands(input, kernel);
  const bool is_complex = input.is_complex() || kernel.is_complex();
  const at::ScalarType own = stored_precision(input);
  const at::ScalarType precision = is_complex && own == at::kBFloat16 ? at::kFloat : own;
  const std::int64_t dimensions = std::max(input.dim(), kernel.dim());
  const compat::WithoutAutocast as_typed;
  at::Tensor signal = with_dimensions(readable_as(input, precision, is_complex), dimensions);
  at::Tensor taps = with_dimensions(readable_as(kernel, precision, is_complex), dimensions);

  const c10::SymInt samples = signal.sym_size(-1);
  const c10::SymInt size = taps.sym_size(-1);
  Convolve call{.start = 0, .count = samples, .precision = precision};
  if (mode == "full") {
    call.count = samples + size - 1;
  } else if (mode == "same") {
    call.start = (size - 1) / 2;
  } else if (mode == "valid") {
    call.start = samples.min(size) - 1;
    call.count = samples.max(size) - call.start;
  } else if (mode == "circular") {
    taps = wrapped(taps, samples);
    call.start = taps.sym_size(-1) - 1;
    signal = at::cat({signal.narrow_symint(-1, samples - call.start, call.start), signal}, -1);
  } else {
    TORCH_CHECK(mode == "causal", "fftconv: mode=\"", mode,
                "\" is not a mode. Choose full, same, valid, causal or circular.");
    taps = cropped_to(taps, -1, samples);
  }
  return call(signal, taps);
}

}  // namespace

void define_conv_operators(torch::Library& library) {
  define_convolve(library);
  define_composite(library, "fftconv", "(Tensor self, Tensor kernel, str mode=\"full\") -> Tensor",
                   &fftconv);
}

}  // namespace keel
