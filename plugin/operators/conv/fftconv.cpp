// The modes of fftconv and fftcorr, as ranges of the full convolution.
//
// Over several dimensions, plain transforms take all but the last. What is left for each of their
// bins is a complex convolution of rows, which goes by overlap-save.
#include "plugin/operators/conv/fftconv.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>

#include "plugin/compat/dispatch_state.h"
#include "plugin/operators/common/definitions.h"
#include "plugin/operators/common/result_dtypes.h"
#include "plugin/operators/common/symbolic_sizes.h"
#include "plugin/operators/conv/convolve.h"
#include "plugin/operators/fft/transform.h"
#include "plugin/state/process_state.h"

namespace keel {
namespace {

void check_operands(const char* name, const at::Tensor& signal, const at::Tensor& kernel,
                    std::int64_t ndim) {
  TORCH_CHECK_TYPE(signal.defined() && kernel.defined(), name, " expects tensors, but got None");
  TORCH_CHECK(signal.device() == kernel.device(), name, ": the kernel is on ", kernel.device(),
              ", but the signal is on ", signal.device(), '.');
  TORCH_CHECK(ndim >= 1, name, ": ndim is the number of dimensions to work along, but got ", ndim,
              '.');
  const auto shapes = [&] {
    return c10::str("a signal of ", signal.sym_sizes(), " and a kernel of ", kernel.sym_sizes());
  };
  const auto last = [&](const char* one, const char* several) {
    return ndim == 1 ? one : c10::str(ndim, several);
  };
  for (const at::Tensor& operand : {signal, kernel}) {
    for (std::int64_t dim = -1; dim >= -ndim; --dim) {
      const c10::SymInt size = operand.dim() >= ndim ? operand.sym_size(dim) : 0;
      TORCH_SYM_CHECK(size.sym_gt(0), name, " needs ",
                      last("a last dimension that is", " last dimensions that are"),
                      " not empty, but got ", shapes(), '.');
    }
  }
  for (std::int64_t dim = -1 - ndim; dim >= -std::min(signal.dim(), kernel.dim()); --dim) {
    const c10::SymInt one = signal.sym_size(dim);
    const c10::SymInt other = kernel.sym_size(dim);
    if (known_equal(one, 1) || known_equal(other, 1)) continue;
    TORCH_SYM_CHECK(one.sym_eq(other), name, ": all but the ",
                    last("last dimension", " last dimensions"), " must broadcast, but got ",
                    shapes(), '.');
  }
}

at::Tensor with_dimensions(at::Tensor tensor, std::int64_t count) {
  while (tensor.dim() < count) tensor = tensor.unsqueeze(0);
  return tensor;
}

/// With zeros after its end along `dim`.
at::Tensor padded_to(const at::Tensor& tensor, std::int64_t dim, const c10::SymInt& size) {
  c10::SymDimVector amounts(2 * (tensor.dim() - dim), 0);
  amounts.back() = size - tensor.sym_size(dim);
  return at::constant_pad_nd_symint(tensor, amounts);
}

/// Taps that are a period apart meet the same samples.
at::Tensor wrapped(const at::Tensor& taps, std::int64_t dim, const c10::SymInt& period) {
  const c10::SymInt size = taps.sym_size(dim);
  if (known_at_most(size, period)) return taps;
  const c10::SymInt periods = (size + period - 1) / period;
  return padded_to(in_working_dtype(taps), dim, periods * period)
      .unflatten_symint(dim, {periods, period})
      .sum(dim);
}

/// The results that a mode keeps along one dimension.
struct Range {
  c10::SymInt start;
  c10::SymInt count;
};

/// It also shortens `taps` to those that the mode needs.
Range range_of(std::string_view mode, const c10::SymInt& samples, at::Tensor& taps,
               std::int64_t dim) {
  const c10::SymInt size = taps.sym_size(dim);
  if (mode == "full") return {0, samples + size - 1};
  if (mode == "same") return {(size - 1) / 2, samples};
  if (mode == "valid") return {samples.min(size) - 1, samples.max(size) - samples.min(size) + 1};
  TORCH_CHECK(mode == "causal" || mode == "circular", "fftconv: mode=\"", mode,
              "\" is not a mode. Choose full, same, valid, causal or circular.");
  taps = mode == "causal" ? cropped_to(taps, dim, samples) : wrapped(taps, dim, samples);
  return {0, samples};
}

at::Tensor convolve_rows(at::Tensor signal, at::Tensor taps, std::string_view mode,
                         at::ScalarType precision) {
  const c10::SymInt samples = signal.sym_size(-1);
  auto [start, count] = range_of(mode, samples, taps, taps.dim() - 1);
  if (mode == "circular") {
    start = taps.sym_size(-1) - 1;
    signal = at::cat({signal.narrow_symint(-1, samples - start, start), signal}, -1);
  }
  return Convolve{.start = start, .count = count, .precision = precision}(signal, taps);
}

/// There are four to an octave, so that few kernels serve every size. All are even.
c10::SymInt fast_length(const c10::SymInt& needed) {
  for (std::int64_t eighth = 2;; eighth *= 2) {
    for (const std::int64_t eighths : {5, 6, 7, 8}) {
      if (needed <= eighths * eighth) return eighths * eighth;
    }
  }
}

at::Tensor convolve_last(const at::Tensor& signal, at::Tensor taps, std::string_view mode,
                         std::int64_t ndim, at::ScalarType precision) {
  if (ndim == 1) return convolve_rows(signal, taps, mode, precision);
  Transform forward{.dims = {},
                    .lengths = {},
                    .output_lengths = {},
                    .kind = signal.is_complex() ? Kind::c2c : Kind::r2c,
                    .precision = working_dtype(precision),
                    .order = dimension_range(0, signal.dim())};
  c10::SymDimVector counts;
  for (std::int64_t dim = signal.dim() - ndim; dim + 1 < signal.dim(); ++dim) {
    const c10::SymInt samples = signal.sym_size(dim);
    const auto [start, count] = range_of(mode, samples, taps, dim);
    const c10::SymInt size = taps.sym_size(dim);
    // What wraps around may fall on results that are not kept.
    const c10::SymInt needed = (samples + size - 1 - start).max(start + count).max(size);
    forward.dims.push_back(dim);
    forward.lengths.push_back(mode == "circular" ? samples : fast_length(needed));
    counts.push_back(count);
    // This moves the first result to index 0, where the inverse transform can crop.
    if (!known_equal(start, 0))
      taps = padded_to(taps, dim, forward.lengths.back()).roll_symint({-start}, dim);
  }
  for (std::size_t i = 0; i < counts.size(); ++i)
    forward.output_lengths.push_back(forward.whole_output_length(i));
  Transform inverse = forward;
  inverse.output_lengths = counts;
  inverse.kind = transposed(forward.kind);
  inverse.inverse = true;
  inverse.scaling = Scaling::n;
  inverse.precision = precision;
  return inverse(convolve_rows(forward(signal), forward(taps), mode, forward.precision));
}

at::Tensor convolve(const at::Tensor& input, const at::Tensor& kernel, std::string_view mode,
                    std::int64_t ndim) {
  ProcessState::instance().check_usable();
  const bool is_complex = input.is_complex() || kernel.is_complex();
  const at::ScalarType own = stored_precision(input);
  const at::ScalarType precision = is_complex && own == at::kBFloat16 ? at::kFloat : own;
  const std::int64_t dimensions = std::max(input.dim(), kernel.dim());
  const compat::WithoutAutocast as_typed;
  return convolve_last(with_dimensions(readable_as(input, precision, is_complex), dimensions),
                       with_dimensions(readable_as(kernel, precision, is_complex), dimensions),
                       mode, ndim, precision);
}

at::Tensor fftconv(const at::Tensor& input, const at::Tensor& kernel, std::string_view mode,
                   std::int64_t ndim) {
  check_operands("fftconv", input, kernel, ndim);
  return convolve(input, kernel, mode, ndim);
}

at::Tensor fftcorr(const at::Tensor& input, const at::Tensor& kernel, std::string_view mode,
                   std::int64_t ndim) {
  check_operands("fftcorr", input, kernel, ndim);
  TORCH_CHECK(mode == "full" || mode == "same" || mode == "valid", "fftcorr: mode=\"", mode,
              "\" is not a mode. Choose full, same or valid.");
  const at::Tensor readable = readable_as(kernel, stored_precision(input), kernel.is_complex());
  const at::Tensor reversed =
      in_working_dtype(readable).conj().flip(dimension_range(kernel.dim() - ndim, ndim));
  return convolve(input, reversed, mode, ndim);
}

}  // namespace

void define_conv_operators(torch::Library& library) {
  constexpr const char* kSignature =
      "(Tensor self, Tensor kernel, str mode=\"full\", int ndim=1) -> Tensor";
  define_convolve(library);
  define_composite(library, "fftconv", kSignature, &fftconv);
  define_composite(library, "fftcorr", kSignature, &fftcorr);
}

}  // namespace keel
