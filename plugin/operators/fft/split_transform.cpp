#include "plugin/operators/fft/split_transform.h"

#include <algorithm>
#include <utility>

#include "ops/plan/plan.h"

namespace keel {
namespace {

bool contains(c10::IntArrayRef dims, std::int64_t dim) { return std::ranges::count(dims, dim) > 0; }

/// The dimensions that the second part transforms, if there is one.
c10::DimVector second_dims(const Transform& transform, const OutputLayout& layout,
                           const Staging& staging) {
  const c10::IntArrayRef dims = transform.dims;
  const bool has_order = !transform.order.empty();
  // cuFFT writes the one-sided dimension innermost. A copy that converts would reorder for free.
  const bool is_out_of_order = transform.kind == Kind::r2c && has_order &&
                               staging.precision == transform.precision &&
                               contains(dims.slice(0, dims.size() - 1), layout.order.back());
  if (dims.size() <= kMaxCufftDimensions && !is_out_of_order) return {};
  if (is_onesided(transform.kind)) {
    const std::size_t complex_count = dims.size() - (has_order ? 1 : kMaxCufftDimensions);
    return c10::DimVector(transform.kind == Kind::r2c ? dims.slice(0, complex_count)
                                                      : dims.slice(complex_count));
  }
  // Each call but the last takes all that it can, and leaves its own dimensions innermost.
  const std::size_t count = (dims.size() - 1) % kMaxCufftDimensions + 1;
  c10::DimVector innermost;
  for (auto dim = layout.order.rbegin(); innermost.size() < count; ++dim) {
    if (contains(dims, *dim)) innermost.push_back(*dim);
  }
  return innermost;
}

/// The second part, which acts on `dims`, or the first, which acts on the others.
Transform part_of(const Transform& whole, c10::IntArrayRef dims, bool is_second) {
  Transform part = whole;
  part.dims.clear();
  part.lengths.clear();
  part.output_lengths.clear();
  for (std::size_t i = 0; i < whole.dims.size(); ++i) {
    if (contains(dims, whole.dims[i]) != is_second) continue;
    part.dims.push_back(whole.dims[i]);
    part.lengths.push_back(whole.lengths[i]);
    part.output_lengths.push_back(whole.output_lengths[i]);
  }
  if (!(is_second ? writes_real(whole.kind) : reads_real(whole.kind))) part.kind = Kind::c2c;
  return part;
}

void add_steps(Steps& steps, const at::Tensor& input, const Transform& whole,
               const OutputLayout& layout, double scale) {
  Staging staging(input, whole, layout);
  const c10::DimVector dims = second_dims(whole, layout, staging);
  if (dims.empty()) return steps.push_back({input, whole, layout, std::move(staging), scale});

  Transform first = part_of(whole, dims, /*is_second=*/false);
  Transform second = part_of(whole, dims, /*is_second=*/true);
  // Both compute in the precision that the whole would, and what lies between them keeps it.
  first.precision = staging.precision;
  second.allows_half_arithmetic = staging.precision == at::kHalf;
  const Staging as_written(input, first, OutputLayout(input, first, memory_order(input)));
  OutputLayout between(input, first, as_written.permutation);

  between.options = between.options.device(layout.options.device());
  add_steps(steps, input, first, between, 1);
  between.options = between.options.device(at::kMeta);
  add_steps(steps, between.allocate(), second, layout, scale);
}

}  // namespace

Steps split_transform(const at::Tensor& input, const Transform& transform,
                      const OutputLayout& layout) {
  Steps steps;
  if (input.numel() > 0 && std::ranges::count(layout.sizes, 0) == 0) {
    add_steps(steps, input, transform, layout, transform.scale());
  }
  return steps;
}

}  // namespace keel
