// A short-time call in the terms of Keel's kernels.
#include "plugin/operators/kernel_site.h"
#include "plugin/operators/signal/staged_short_time.h"
#include "plugin/operators/types_and_dims.h"

namespace keel {
namespace {

/// The output is dense, so it need not exist yet.
std::vector<Dimension> dimensions_of(const ShortTime& call, const at::Tensor& input,
                                     const at::Tensor& gradient) {
  const std::int64_t frames = call.frames.expect_int();
  const std::int64_t samples = call.samples.expect_int();
  const bool reads_bins = call.role == Role::synthesis;
  const bool writes_bins = !adds_frames(call.role);
  const auto factor_stride = [&](std::int64_t dim) {
    return gradient.defined() ? gradient.stride(dim) : 0;
  };
  std::vector<Dimension> dimensions{
      {call.length, input.size(-1), writes_bins ? call.bins() : samples, input.stride(-1), 1,
       factor_stride(-1)},
      {0, frames, frames, reads_bins ? input.stride(-2) : 0, writes_bins ? call.bins() : 0,
       factor_stride(-2)}};
  std::int64_t stride = writes_bins ? frames * call.bins() : samples;
  for (std::int64_t dim = input.dim() - (reads_bins ? 3 : 2); dim >= 0; --dim) {
    const std::int64_t size = input.size(dim);
    dimensions.push_back({0, size, size, input.stride(dim), stride, factor_stride(dim)});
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
                  gradient.scalar_type() == working_type(call.precision),
              kMisused);
}

}  // namespace

at::Tensor fused_short_time(const ShortTime& call, const at::Tensor& input,
                            const at::Tensor& window, const at::Tensor& gradient) {
  const KernelSite site = KernelSite::of(input);
  if (site.obstacle != nullptr || input.numel() == 0 || call.samples == 0 ||
      (window.defined() && window.is_complex())) {
    return {};
  }
  if (gradient.defined()) check_gradient(call, input, gradient);
  const at::Tensor read = call.role == Role::synthesis ? input : with_dense_rows(input);
  const std::optional<Schedule> schedule =
      schedule_frames({.role = call.role,
                       .kind = call.kind,
                       .input = precision_of(input.scalar_type()),
                       .output = precision_of(call.precision),
                       .power = call.power,
                       .normalizes = call.normalizes,
                       .hop = call.hop,
                       .before = call.before,
                       .padding = call.padding,
                       .dimensions = dimensions_of(call, read, gradient)},
                      site.gpu.shared_memory_per_block);
  if (!schedule) return {};

  at::Tensor output = call.allocate(input);
  at::Tensor margins;
  if (adds_frames(call.role) && call.padding != PadMode::constant && call.before > 0) {
    c10::DimVector sizes(output.sizes());
    sizes.back() = 2 * call.before;
    const at::ScalarType type = real_or_complex(working_type(call.precision), !output.is_complex());
    margins = output.new_empty(sizes, output.options().dtype(type));
  }
  const at::Tensor taper = aligned_window(call, window, input);
  const Transform transform = call.transform(0);
  run_fused(*schedule,
            {.inverse = transform.inverse,
             .scale = transform.scale(),
             .interior_gain = transform.interior_gain(),
             .extras = {.window = taper.const_data_ptr(),
                        .factors = gradient.defined() ? gradient.const_data_ptr() : nullptr,
                        .margins = margins.defined() ? margins.mutable_data_ptr() : nullptr,
                        .power = call.power,
                        .eps = call.eps}},
            read, output, "one block holds whole frames");
  if (margins.defined()) {
    fold_margins(call.padding, output, margins.narrow(-1, 0, call.before),
                 margins.narrow(-1, call.before, call.before));
  }
  return output;
}

}  // namespace keel
