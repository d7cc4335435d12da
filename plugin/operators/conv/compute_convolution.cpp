// A convolution by Keel's kernels, or else by plain transforms.
#include <ATen/ops/constant_pad_nd.h>

#include <algorithm>
#include <bit>

#include "ops/conv/planner.h"
#include "ops/fft/cluster_kernel.h"
#include "ops/toeplitz/planner.h"
#include "plugin/operators/common/result_dtypes.h"
#include "plugin/operators/common/run_program.h"
#include "plugin/operators/conv/convolve.h"
#include "plugin/operators/fft/transform.h"

namespace keel {
namespace {

/// Where the results start in the full convolution. A correlation is one with the taps reversed.
std::int64_t start_in_full(const Convolve& call, const at::Tensor& taps) {
  return call.start.expect_int() + (call.correlates ? taps.size(-1) - 1 : 0);
}

/// The cyclic convolution along the last dimension, with both operands padded to `length`.
at::Tensor cyclic_convolution(const at::Tensor& signal, const at::Tensor& taps, std::int64_t length,
                              std::int64_t results) {
  const bool is_complex = signal.is_complex();
  const Transform forward{.dims = {signal.dim() - 1},
                          .lengths = {length},
                          .output_lengths = {is_complex ? length : length / 2 + 1},
                          .kind = is_complex ? Kind::c2c : Kind::r2c,
                          .precision = working_dtype(signal.scalar_type())};
  Transform inverse = forward;
  inverse.output_lengths = {results};
  inverse.kind = transposed(forward.kind);
  inverse.inverse = true;
  inverse.scaling = Scaling::n;
  return inverse(forward(signal).mul(forward(taps)));
}

at::Tensor by_plain_transforms(const Convolve& call, const at::Tensor& signal,
                               const at::Tensor& taps) {
  const std::int64_t overlap = taps.size(-1) - 1;
  const std::int64_t whole = signal.size(-1) + overlap;
  const std::int64_t length = unfused_fft_length(signal.size(-1), taps.size(-1));
  const std::int64_t start = start_in_full(call, taps);
  const std::int64_t count = call.count.expect_int();
  // Not a lazy conjugate, which PyTorch ignores inside a kernel that a dispatch mode has called.
  const at::Tensor filter =
      call.correlates ? in_working_dtype(taps).flip(-1).conj_physical_() : in_working_dtype(taps);
  // What wraps around may fall on results that are not kept, as in the gradient of a short filter.
  const std::int64_t needed =
      std::min(whole, std::max({whole - start, start + count, signal.size(-1), taps.size(-1)}));
  if (needed <= length) {
    const auto shortest = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(needed));
    const at::Tensor kept = cyclic_convolution(in_working_dtype(signal), filter, shortest, needed);
    return at::constant_pad_nd(kept, {-start, start + count - needed});
  }
  const std::int64_t hop = length - overlap;
  const std::int64_t end = start + (count + hop - 1) / hop * hop;
  const at::Tensor segments =
      at::constant_pad_nd(in_working_dtype(signal), {overlap - start, end - signal.size(-1)})
          .unfold(-1, length, hop);
  const at::Tensor results = cyclic_convolution(segments, filter.unsqueeze(-2), length, length);
  return results.narrow(-1, overlap, hop)
      .flatten(-2)
      .narrow(-1, 0, count)
      .clone(at::MemoryFormat::Contiguous);
}

Planned<ConvProgram> choose_program(const ConvProblem& problem, const KernelSite& site,
                                    const at::Tensor& signal) {
  Planned<ConvProgram> ffts = plan_conv(problem, target_for(site.gpu));
  const bool is_aligned = reinterpret_cast<Address>(signal.const_data_ptr()) % 16 == 0;
  if (!ffts || !(is_aligned || site.forced)) return ffts;
  Planned<Program> products = plan_toeplitz(
      problem, site.gpu, site.forced ? std::nullopt : std::optional(ffts->nanoseconds_per_row));
  if (products) return ConvProgram{std::move(*products)};
  return ffts;
}

/// The result is undefined if the kernels cannot do it.
at::Tensor by_kernels(const Convolve& call, const at::Tensor& signal, const at::Tensor& taps,
                      c10::DimVector sizes, const KernelSite& site) {
  ConvProblem problem{.is_complex = signal.is_complex(),
                      .correlates = call.correlates,
                      .input = precision_of(signal.scalar_type()),
                      .filter = precision_of(taps.scalar_type()),
                      .output = precision_of(call.precision),
                      .samples = signal.size(-1),
                      .taps = taps.size(-1),
                      .start = call.start.expect_int(),
                      .count = sizes.back(),
                      .rows = {}};
  for (std::int64_t dim = signal.dim() - 2; dim >= 0; --dim) {
    const auto stride = [dim](const at::Tensor& tensor) {
      return tensor.size(dim) == 1 ? 0 : tensor.stride(dim);
    };
    problem.rows.push_back({0, sizes[dim], sizes[dim], stride(signal), 0, stride(taps)});
  }
  const Planned<ConvProgram> planned = choose_program(problem, site, signal);
  if (!planned) return {};

  const bool is_partitioned = planned->partitions > 1;
  if (is_partitioned) sizes.insert(sizes.begin(), planned->partitions);
  const at::ScalarType dtype = is_partitioned ? working_dtype(call.precision) : call.precision;
  at::Tensor output =
      signal.new_empty(sizes, signal.options().dtype(real_or_complex(dtype, !signal.is_complex())));
  run_program(planned->program, signal, output, {taps.const_data_ptr()});
  return is_partitioned ? output.sum(0) : output;
}

}  // namespace

at::Tensor compute_convolution(const Convolve& call, const at::Tensor& signal,
                               const at::Tensor& taps) {
  const c10::SymDimVector symbolic = call.output_sizes(signal, taps);
  const c10::DimVector sizes(c10::asIntArrayRefUnchecked(symbolic));
  const at::ScalarType dtype = real_or_complex(call.precision, !signal.is_complex());
  const std::int64_t start = start_in_full(call, taps);
  const bool is_outside = start + sizes.back() <= 0 || start >= signal.size(-1) + taps.size(-1) - 1;
  if (signal.numel() == 0 || taps.numel() == 0 || is_outside)
    return signal.new_zeros(sizes, signal.options().dtype(dtype));

  const KernelSite site = kernel_site(signal);
  at::Tensor result;
  if (site.unsupported_reason == nullptr) {
    // A convolution commutes, and it is the longer that should be cut into segments.
    const bool swaps = !call.correlates && taps.size(-1) > signal.size(-1);
    const at::Tensor& longer = swaps ? taps : signal;
    at::Tensor shorter = swaps ? signal : taps;
    if (shorter.dtype() != longer.dtype()) shorter = in_working_dtype(shorter);
    result = by_kernels(call, with_dense_rows(longer), with_dense_rows(shorter), sizes, site);
  }
  if (!result.defined()) result = by_plain_transforms(call, signal, taps);
  return result.to(dtype).contiguous();
}

}  // namespace keel
