// A short-time call in the terms of Keel's kernels.
#include "plugin/operators/common/dtypes_and_dims.h"
#include "plugin/operators/common/run_program.h"
#include "plugin/operators/stft/unfused_short_time.h"

namespace keel {
namespace {

/// The output is dense, so it need not exist yet.
std::vector<Dimension> dimensions_of(const ShortTime& call, const at::Tensor& input,
                                     const at::Tensor& gradient) {
  const std::int64_t frames = call.frames.expect_int();
  const std::int64_t samples = call.samples.expect_int();
  const bool reads_bins = call.mode == StftMode::synthesis;
  const bool writes_bins = !writes_signal(call.mode);
  const auto operand_stride = [&](std::int64_t dim) {
    return gradient.defined() ? gradient.stride(dim) : 0;
  };
  std::vector<Dimension> dimensions{
      {call.length, input.size(-1), writes_bins ? call.bins() : samples, input.stride(-1), 1,
       operand_stride(-1)},
      {0, frames, frames, reads_bins ? input.stride(-2) : 0, writes_bins ? call.bins() : 0,
       operand_stride(-2)}};
  std::int64_t stride = writes_bins ? frames * call.bins() : samples;
  for (std::int64_t dim = input.dim() - (reads_bins ? 3 : 2); dim >= 0; --dim) {
    const std::int64_t size = input.size(dim);
    dimensions.push_back({0, size, size, input.stride(dim), stride, operand_stride(dim)});
    stride *= size;
  }
  return dimensions;
}

at::Tensor aligned_window(const ShortTime& call, const at::Tensor& window, const at::Tensor& like) {
  at::Tensor whole = whole_window(call, window, like).contiguous();
  const auto address = reinterpret_cast<Address>(whole.const_data_ptr());
  return address % (2 * whole.itemsize()) == 0 ? whole : whole.clone();
}

void check_gradient(const ShortTime& call, const at::Tensor& signal, const at::Tensor& gradient) {
  c10::DimVector sizes(signal.sizes());
  sizes.back() = call.frames.expect_int();
  sizes.push_back(call.bins());
  TORCH_CHECK(gradient.sizes() == c10::IntArrayRef(sizes) && gradient.device() == signal.device() &&
                  gradient.scalar_type() == working_dtype(call.precision),
              kMisused);
}

}  // namespace

at::Tensor fused_short_time(const ShortTime& call, const at::Tensor& input,
                            const at::Tensor& window, const at::Tensor& gradient) {
  const KernelSite site = kernel_site(input);
  if (site.unsupported_reason != nullptr || input.numel() == 0 || call.samples == 0 ||
      (window.defined() && window.is_complex())) {
    return {};
  }
  if (gradient.defined()) check_gradient(call, input, gradient);
  const at::Tensor read = call.mode == StftMode::synthesis ? input : with_dense_rows(input);
  const Planned<Program> program = plan_stft({.mode = call.mode,
                                              .kind = call.kind,
                                              .input = precision_of(input.scalar_type()),
                                              .output = precision_of(call.precision),
                                              .scaling = call.transform(0).fft_scaling(),
                                              .power = call.power,
                                              .eps = call.eps,
                                              .normalizes = call.normalizes,
                                              .hop = call.hop,
                                              .before = call.before,
                                              .padding = call.padding,
                                              .dimensions = dimensions_of(call, read, gradient)},
                                             site.gpu.shared_memory_per_block);
  if (!program) return {};

  at::Tensor output = call.allocate(input);
  at::Tensor margins;
  if (writes_signal(call.mode) && call.padding != PadMode::constant && call.before > 0) {
    c10::DimVector sizes(output.sizes());
    sizes.back() = 2 * call.before;
    const at::ScalarType dtype =
        real_or_complex(working_dtype(call.precision), !output.is_complex());
    margins = output.new_empty(sizes, output.options().dtype(dtype));
  }
  const at::Tensor taper = aligned_window(call, window, input);
  const StftOperands operands{.window = taper.const_data_ptr(),
                              .gradient = gradient.defined() ? gradient.const_data_ptr() : nullptr,
                              .margins = margins.defined() ? margins.mutable_data_ptr() : nullptr};
  run_program(*program, read, output, operands.in_order());
  if (margins.defined()) {
    fold_margins(call.padding, output, margins.narrow(-1, 0, call.before),
                 margins.narrow(-1, call.before, call.before));
  }
  return output;
}

}  // namespace keel
