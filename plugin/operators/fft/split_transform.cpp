#include "plugin/operators/fft/split_transform.h"

#include <algorithm>

#include "ops/plan/plan.h"
#include "plugin/operators/fft/staged_transform.h"

namespace keel {
namespace {

bool contains(c10::IntArrayRef dims, std::int64_t dim) { return std::ranges::count(dims, dim) > 0; }

/// The dimensions that the second step transforms, if there is one.
c10::DimVector second_dims(const Transform& transform) {
  const c10::IntArrayRef dims = transform.dims;
  const c10::IntArrayRef complex_dims = dims.slice(0, dims.size() - 1);
  const bool has_too_many = dims.size() > kMaxCufftDimensions;
  if (transform.kind == Kind::r2c) {
    // cuFFT writes the one-sided dimension innermost.
    const bool ends_in_c2c = has_too_many || contains(complex_dims, transform.order.back());
    return ends_in_c2c ? c10::DimVector(complex_dims) : c10::DimVector();
  }
  if (!has_too_many) return {};
  if (transform.kind == Kind::c2r) return {dims.back()};
  // Each call but the last takes all that it can, and leaves its own dimensions innermost.
  const std::size_t count = (dims.size() - 1) % kMaxCufftDimensions + 1;
  c10::DimVector innermost;
  for (auto dim = transform.order.rbegin(); innermost.size() < count; ++dim) {
    if (contains(dims, *dim)) innermost.push_back(*dim);
  }
  return innermost;
}

/// The second step, which acts on `dims`, or the first, which acts on the others. Neither scales.
Transform step_of(const Transform& whole, c10::IntArrayRef dims, bool is_second) {
  Transform step = whole;
  step.dims.clear();
  step.lengths.clear();
  step.output_lengths.clear();
  for (std::size_t i = 0; i < whole.dims.size(); ++i) {
    if (contains(dims, whole.dims[i]) != is_second) continue;
    step.dims.push_back(whole.dims[i]);
    step.lengths.push_back(whole.lengths[i]);
    step.output_lengths.push_back(whole.output_lengths[i]);
  }
  if (!(is_second ? writes_real(whole.kind) : reads_real(whole.kind))) step.kind = Kind::c2c;
  step.scaling = Scaling::none;
  return step;
}

}  // namespace

std::optional<at::Tensor> transform_in_two_steps(const at::Tensor& input,
                                                 const Transform& transform,
                                                 const OutputLayout& layout, RunTransform run) {
  if (transform.order.empty() || input.numel() == 0) return std::nullopt;
  const c10::DimVector dims = second_dims(transform);
  // What lies between the steps must not be rounded to a narrower dtype.
  if (dims.empty() || engine_precision(input, transform, layout) != transform.precision) {
    return std::nullopt;
  }
  Transform first = step_of(transform, dims, /*is_second=*/false);
  first.order.clear();
  first.order = OutputLayout(input, first).order;
  std::ranges::stable_sort(first.order, {},
                           [&](std::int64_t dim) { return contains(first.dims, dim); });
  at::Tensor result = run(run(input, first), step_of(transform, dims, /*is_second=*/true));
  copy_scaled(result, result, transform.scale());
  return result;
}

}  // namespace keel
