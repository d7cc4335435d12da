// A convolution by Keel's kernels, or else by whole transforms.
#include <ATen/ops/constant_pad_nd.h>

#include <bit>

#include "ops/passes/convolution.h"
#include "plugin/operators/kernel_site.h"
#include "plugin/operators/result_types.h"
#include "plugin/operators/signal/convolve.h"
#include "plugin/operators/transform.h"

namespace keel {
namespace {

at::Tensor by_whole_transforms(const Convolve& call, const at::Tensor& signal,
                               const at::Tensor& taps) {
  const std::int64_t whole = signal.size(-1) + taps.size(-1) - 1;
  const auto length = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(whole));
  const bool is_complex = signal.is_complex();
  const Transform there{.dims = {signal.dim() - 1},
                        .lengths = {length},
                        .output_lengths = {is_complex ? length : length / 2 + 1},
                        .kind = is_complex ? Kind::complex_to_complex : Kind::real_to_half,
                        .precision = working_type(call.precision)};
  Transform back = there;
  back.output_lengths = {whole};
  back.kind = transposed(there.kind);
  back.inverse = true;
  back.scaling = Scaling::n;

  const at::Tensor filter = call.correlates ? in_working_type(taps).flip(-1).conj() : taps;
  const std::int64_t start = call.start.expect_int() + (call.correlates ? taps.size(-1) - 1 : 0);
  const at::Tensor full = back(there(signal).mul(there(filter)));
  return at::constant_pad_nd(full, {-start, start + call.count.expect_int() - whole});
}

/// It is undefined if the kernels cannot do it.
at::Tensor by_blocks(const Convolve& call, const at::Tensor& signal, const at::Tensor& taps,
                     c10::DimVector sizes, std::size_t shared_bytes) {
  Convolution convolution{.is_complex = signal.is_complex(),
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
    convolution.rows.push_back({0, sizes[dim], sizes[dim], stride(signal), 0, stride(taps)});
  }
  const char* obstacle = nullptr;
  const auto blocks = ConvolutionSchedule::of(convolution, shared_bytes, obstacle);
  if (!blocks) return {};

  const bool has_parts = blocks->parts > 1;
  if (has_parts) sizes.insert(sizes.begin(), blocks->parts);
  const at::ScalarType type = has_parts ? working_type(call.precision) : call.precision;
  at::Tensor output =
      signal.new_empty(sizes, signal.options().dtype(real_or_complex(type, !signal.is_complex())));
  run_fused(blocks->schedule,
            {.inverse = call.correlates, .extras = {.factors = taps.const_data_ptr()}}, signal,
            output, "one pass makes the filters' spectra, and one takes each block there and back");
  return has_parts ? output.sum(0) : output;
}

}  // namespace

at::Tensor compute_convolution(const Convolve& call, const at::Tensor& signal,
                               const at::Tensor& taps) {
  const c10::SymDimVector symbolic = call.output_sizes(signal, taps);
  const c10::DimVector sizes(c10::asIntArrayRefUnchecked(symbolic));
  const at::ScalarType type = real_or_complex(call.precision, !signal.is_complex());
  if (signal.numel() == 0 || taps.numel() == 0)
    return signal.new_zeros(sizes, signal.options().dtype(type));

  // A convolution commutes, and it is the longer that should go by blocks.
  if (!call.correlates && taps.size(-1) > signal.size(-1))
    return compute_convolution(call, taps, signal);
  const KernelSite site = KernelSite::of(signal);
  at::Tensor result;
  if (site.obstacle == nullptr) {
    result = by_blocks(call, with_dense_rows(signal), with_dense_rows(taps), sizes,
                       site.card.shared_memory_per_block);
  }
  if (!result.defined()) result = by_whole_transforms(call, signal, taps);
  return result.to(type).contiguous();
}

}  // namespace keel
