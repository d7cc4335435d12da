// keel::_transform on the CPU, through ATen, and its shape function.

#include <iterator>

#include "plugin/compat/aten_kernels.h"
#include "plugin/operators/common/dtypes_and_dims.h"
#include "plugin/operators/common/explanation.h"
#include "plugin/operators/fft/schemas.h"
#include "plugin/operators/fft/split_transform.h"
#include "plugin/operators/fft/staged_transform.h"

namespace keel {
namespace {

at::Tensor aten_engine(const at::Tensor& input, const DenseCall& call) {
  const auto& [kind, lengths, inverse, preserves_input] = call;
  constexpr std::int64_t kUnscaled = 0;
  const c10::DimVector dims = dimension_range(input.dim() - std::ssize(lengths), lengths.size());
  if (kind == Kind::r2c) return compat::aten::_fft_r2c(input, dims, kUnscaled, /*onesided=*/true);
  if (kind == Kind::c2c)
    return compat::aten::_fft_c2c(input, dims, kUnscaled, /*forward=*/!inverse);
  return compat::aten::_fft_c2r(made_hermitian(input, call), dims, kUnscaled, lengths.back());
}

at::Tensor transform_on_cpu(const at::Tensor& input, const Transform& transform) {
  const OutputLayout layout(input, transform);
  const Steps steps = split_transform(input, transform, layout);
  if (explanations) {
    explanations->push_back({"aten", 0, "it is on the CPU"});
    for (const Step& step : steps) explanations->back().passes += staged_passes(step);
  }
  if (steps.empty()) return layout.allocate().zero_();
  at::Tensor data = input;
  for (const Step& step : steps) data = staged_transform(data, step, aten_engine);
  return data;
}

at::Tensor transform_shape(const at::Tensor& input, const Transform& transform) {
  return OutputLayout(input, transform).allocate();
}

}  // namespace

void implement_cpu_and_shape(torch::Library& library) {
  library.impl("_transform", c10::DispatchKey::CPU, TORCH_FN(transform_kernel<transform_on_cpu>));
  library.impl("_transform", c10::DispatchKey::Meta, TORCH_FN(transform_kernel<transform_shape>));
}

}  // namespace keel
