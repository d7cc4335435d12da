// keel::_transform on a card: one of Keel's kernels where there is one, and otherwise cuFFT.
#include <ATen/ops/empty.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/library.h>

#include <optional>

#include "ops/planner.h"
#include "plugin/operators/staged_transform.h"
#include "plugin/operators/types_and_dims.h"
#include "plugin/runtime.h"
#include "plugin/torch_streams.h"

namespace keel {
namespace {

Precision precision_of(const at::Tensor& tensor) {
  return c10::toRealValueType(tensor.scalar_type()) == at::kFloat ? Precision::float32
                                                                  : Precision::float64;
}

Stream current_stream() { return to_keel(c10::cuda::getCurrentCUDAStream()); }

/// Plans take their memory from the driver, so what the caches hold can keep one from being made.
std::shared_ptr<SharedPlan> get_plan(const PlanKey& key) {
  const Stream stream = current_stream();
  Runtime& runtime = Runtime::instance();
  Runtime::Device& device = runtime.device(stream.device);
  try {
    return device.plans.get(key);
  } catch (const OutOfMemory&) {
    if (runtime.driver().is_capturing(stream)) throw;
  }
  device.plans.clear();
  runtime.driver().wait_for_device(stream.device);
  device.events.flush();
  c10::cuda::CUDACachingAllocator::emptyCache();
  return device.plans.get(key);
}

void run(SharedPlan& plan, Launch launch, const at::Tensor& input, const at::Tensor& output) {
  const c10::DataPtr work = c10::cuda::CUDACachingAllocator::get()->allocate(plan.work_size());
  launch.input = input.const_data_ptr();
  launch.output = output.mutable_data_ptr();
  launch.work = work.get();
  plan.launch(launch, current_stream());
}

DenseEngine make_cufft_engine(const at::Tensor& whole, Kind whole_kind,
                              c10::IntArrayRef all_lengths) {
  const std::int64_t batch =
      c10::multiply_integers(whole.sizes().slice(0, whole.dim() - all_lengths.size()));
  const auto plan = get_plan(
      plan_dense(whole_kind, precision_of(whole), {all_lengths.begin(), all_lengths.end()}, batch));
  return [plan](const at::Tensor& input, Kind kind, c10::IntArrayRef lengths, bool inverse,
                std::size_t stage) {
    c10::DimVector sizes(input.sizes());
    sizes.back() = kind == Kind::real_to_half ? lengths.back() / 2 + 1 : lengths.back();
    const at::ScalarType type = real_or_complex(input.scalar_type(), writes_real(kind));
    at::Tensor output = at::empty(sizes, input.options().dtype(type));
    run(*plan, {.inverse = inverse, .stage = stage}, input, output);
    return output;
  };
}

/// The distance between rows, if `dim` is contiguous and the others step evenly, in `order`.
std::optional<std::int64_t> row_stride(const at::Tensor& input, std::int64_t dim,
                                       c10::IntArrayRef order) {
  if (input.size(dim) > 1 && input.stride(dim) != 1) return std::nullopt;
  std::int64_t stride = 0;
  std::int64_t rows = 1;
  for (auto other = order.rbegin(); other != order.rend(); ++other) {
    if (*other == dim || input.size(*other) == 1) continue;
    if (rows == 1) stride = input.stride(*other);
    if (input.stride(*other) != stride * rows) return std::nullopt;
    rows *= input.size(*other);
  }
  return stride;
}

at::Tensor transform_rows(const at::Tensor& input, const Transform& transform,
                          const OutputLayout& layout, const PlanKey& key) {
  const std::int64_t dim = transform.dims.front();
  at::Tensor output = layout.allocate();
  if (output.numel() == 0) return output;
  const std::optional<std::int64_t> stride = row_stride(input, dim, layout.order);
  const at::Tensor rows = stride ? input : input.permute(layout.order).contiguous();
  run(*get_plan(key),
      {.inverse = transform.inverse,
       .rows = output.numel() / output.size(dim),
       .input_stride = stride.value_or(input.size(dim)),
       .input_length = input.size(dim),
       .output_length = output.size(dim),
       .scale = transform.scale(),
       .interior_gain = transform.interior_gain()},
      rows, output);
  return output;
}

/// Whether no dimension with several elements lies inside `dim`.
bool is_innermost(std::int64_t dim, const OutputLayout& layout) { return layout.strides[dim] == 1; }

at::Tensor transform_on_card(const at::Tensor& input, const Transform& transform) try {
  const c10::cuda::CUDAGuard on_device(input.device());
  const OutputLayout layout(input, transform);
  const Runtime::Device& device = Runtime::instance().device(input.get_device());
  if (device.can_compile_kernels && transform.dims.size() == 1 &&
      is_innermost(transform.dims.front(), layout)) {
    const auto key = plan_rows(transform.kind, precision_of(input),
                               transform.lengths.front().expect_int(), device.properties);
    if (key) return transform_rows(input, transform, layout, *key);
  }
  return staged_transform(input, transform, layout, make_cufft_engine);
} catch (const OutOfMemory& error) {
  C10_THROW_ERROR(OutOfMemoryError, error.what());
}

}  // namespace

TORCH_LIBRARY_IMPL(keel, CUDA, library) {
  library.impl("_transform", TORCH_FN(transform_kernel<transform_on_card>));
}

}  // namespace keel
