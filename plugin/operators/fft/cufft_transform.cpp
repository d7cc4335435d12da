#include "plugin/operators/fft/cufft_transform.h"

#include <ATen/ops/empty.h>
#include <c10/cuda/CUDAGuard.h>

#include "ops/fft/cufft_planner.h"
#include "ops/fft/hermitian.h"
#include "plugin/operators/common/dtypes_and_dims.h"
#include "plugin/operators/common/explanation.h"
#include "plugin/operators/common/gpu_launch.h"
#include "plugin/operators/fft/problem_of.h"
#include "plugin/operators/fft/split_transform.h"
#include "plugin/state/process_state.h"

namespace keel {
namespace {

/// Empty unless cuFFT can do the step with no copy.
std::optional<PlanKey> strided_key(const Step& step) {
  const auto& [input, transform, layout, staging, scale] = step;
  // cuFFT's R2C goes one way only, and reads its values in aligned pairs.
  const bool suits_r2c =
      !transform.inverse && transform.interior_scale() == 1 &&
      reinterpret_cast<Address>(input.const_data_ptr()) % (2 * input.itemsize()) == 0;
  if (transform.kind == Kind::r2c && !suits_r2c) return std::nullopt;
  const Problem problem = problem_of(input, transform, c10::asIntArrayRefUnchecked(layout.sizes),
                                     c10::asIntArrayRefUnchecked(layout.strides));
  return strided_cufft_key(problem, /*computes_in_half=*/staging.precision == at::kHalf);
}

PlanKey dense_key(const Staging& staging) {
  const auto& [kind, permutation, lengths, sizes, precision] = staging;
  const std::int64_t batch = c10::multiply_integers(sizes.begin(), sizes.end() - lengths.size());
  return cufft_key(kind, precision_of(precision), {lengths.begin(), lengths.end()}, batch);
}

PlanKey key_of(const Steps& steps, DeviceId device) {
  std::vector<PlanKey> subplans;
  for (const Step& step : steps) {
    std::optional<PlanKey> strided = strided_key(step);
    subplans.push_back(strided ? std::move(*strided) : dense_key(step.staging));
  }
  PlanKey key = join_cufft_keys(std::move(subplans));
  // Were the kernel not prebuilt, each plan would load it, and wait for the GPU.
  if (key.kind == Kind::c2r &&
      c10::multiply_integers(steps.back().staging.padded_sizes) <= kMaxHermitianValues &&
      ProcessState::instance().device(device).has_prebuilt_kernels()) {
    key.kernels.push_back(KernelSpec::of(HermitianKernelSpec{key.precision}));
  }
  return key;
}

std::size_t count_passes(const Steps& steps, const PlanKey& key) {
  std::size_t passes = 0;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const std::size_t without_copies = steps[i].scale == 1 ? 1 : 2;
    passes += cufft_subplans(key)[i].strides ? without_copies : staged_passes(steps[i]);
  }
  return passes;
}

/// One of a plan's `cufft_subplans`.
class Subplan {
 public:
  Subplan(SharedPlan& plan, const PlanKey& key, std::size_t index)
      : plan_(plan), key_(key), index_(index) {}

  at::Tensor run(const at::Tensor& input, const Step& step) const {
    if (!cufft_subplans(key_)[index_].strides) {
      return staged_transform(input, step, [this](const at::Tensor& dense, const DenseCall& call) {
        return run_dense(dense, call);
      });
    }
    at::Tensor output = step.layout.allocate();
    run_plan(plan_, {.inverse = step.transform.inverse, .subplan = index_}, input, output);
    copy_scaled(output, output, step.scale);
    return output;
  }

 private:
  at::Tensor run_dense(const at::Tensor& given, const DenseCall& call) const {
    const auto& [kind, lengths, inverse, preserves_input] = call;
    const bool has_kernel = !key_.kernels.empty();
    const at::Tensor input = kind == Kind::c2r && !has_kernel ? made_hermitian(given, call) : given;
    c10::DimVector sizes(input.sizes());
    sizes.back() = kind == Kind::r2c ? lengths.back() / 2 + 1 : lengths.back();
    const at::ScalarType dtype = real_or_complex(input.scalar_type(), writes_real(kind));
    at::Tensor output = at::empty(sizes, input.options().dtype(dtype));
    const Launch launch{
        .inverse = inverse, .subplan = index_, .preserves_input = preserves_input && has_kernel};
    run_plan(plan_, launch, input, output);
    return output;
  }

  SharedPlan& plan_;
  const PlanKey& key_;
  const std::size_t index_;
};

}  // namespace

at::Tensor transform_by_cufft(const at::Tensor& input, const Transform& transform,
                              const OutputLayout& layout, const char* reason) {
  if (explanations) explanations->push_back({"cufft", 0, reason});
  const c10::cuda::CUDAGuard on_device(input.device());
  const Steps steps = split_transform(input, transform, layout);
  if (steps.empty()) return layout.allocate().zero_();
  const PlanKey key = key_of(steps, input.device().index());
  if (explanations) explanations->back().passes = count_passes(steps, key);

  const std::shared_ptr<SharedPlan> plan = get_plan(key);
  at::Tensor data = input;
  for (std::size_t i = 0; i < steps.size(); ++i) data = Subplan(*plan, key, i).run(data, steps[i]);
  return data;
}

}  // namespace keel
