// keel::_transform on a GPU, by the engine that the planner chooses.
#include <ATen/EmptyTensor.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/ops/empty.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include <atomic>

#include "ops/planner.h"
#include "plugin/compat/torch_errors.h"
#include "plugin/compat/torch_streams.h"
#include "plugin/operators/definitions.h"
#include "plugin/operators/explanation.h"
#include "plugin/operators/gpu_transform.h"
#include "plugin/operators/out_argument.h"
#include "plugin/operators/override_plan_cache.h"
#include "plugin/operators/staged_transform.h"
#include "plugin/operators/types_and_dims.h"
#include "plugin/state/process_state.h"

namespace keel {
namespace {

std::atomic<bool> kernels_are_forced = false;

Stream current_stream() { return to_keel(c10::cuda::getCurrentCUDAStream()); }

/// Plans take their memory from the driver, so what the caches hold can keep one from being made.
std::shared_ptr<SharedPlan> find_or_make_plan(const PlanKey& key) {
  const Stream stream = current_stream();
  ProcessState& runtime = ProcessState::instance();
  ProcessState::Device& device = runtime.device(stream.device);
  try {
    return device.plans.get(key);
  } catch (const OutOfMemory&) {
    if (runtime.driver().is_capturing(stream)) throw;
  }
  device.plans.clear();
  // Waiting for the whole GPU would break a capture on another stream.
  device.events.wait_for_entries();
  device.events.flush();
  c10::cuda::CUDACachingAllocator::emptyCache();
  return device.plans.get(key);
}

std::shared_ptr<SharedPlan> get_plan(const PlanKey& key) {
  return with_torch_errors([&] { return find_or_make_plan(key); });
}

void run(SharedPlan& plan, Launch launch, const at::Tensor& input, const at::Tensor& output) {
  const std::size_t work_size = launch.schedule ? launch.schedule->work_size : plan.work_size();
  const c10::DataPtr work =
      work_size == 0 ? c10::DataPtr() : c10::cuda::CUDACachingAllocator::get()->allocate(work_size);
  launch.input = input.const_data_ptr();
  launch.output = output.mutable_data_ptr();
  launch.work = work.get();
  const Stream stream = current_stream();
  if (with_torch_errors([&] { return plan.launch(launch, stream); })) {
    ProcessState::instance()
        .device(stream.device)
        .captured_plans.keep(plan.shared_from_this(), stream);
  }
}

DenseEngine make_cufft_engine(const at::Tensor& whole, Kind whole_kind,
                              c10::IntArrayRef all_lengths) {
  const std::int64_t batch =
      c10::multiply_integers(whole.sizes().slice(0, whole.dim() - all_lengths.size()));
  const auto plan = get_plan(plan_dense(whole_kind, precision_of(whole.scalar_type()),
                                        {all_lengths.begin(), all_lengths.end()}, batch));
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

/// A transform into an output of these sizes and strides, with the engine that it gets.
class Call {
 public:
  Call(const at::Tensor& input, const Transform& transform, c10::IntArrayRef sizes,
       c10::IntArrayRef strides)
      : input_(input), transform_(transform), on_device_(input.device()) {
    problem_ = {transform.kind,
                precision_of(input.scalar_type()),
                precision_of(transform.precision),
                transform.centered,
                {}};
    problem_.dimensions.reserve(sizes.size());
    const auto add = [&](std::int64_t dim, std::int64_t length) {
      problem_.dimensions.push_back(
          {length, input.sizes()[dim], sizes[dim], input.strides()[dim], strides[dim]});
    };
    for (std::int64_t dim = 0; dim < input.dim(); ++dim) {
      if (std::ranges::count(transform.dims, dim) == 0) add(dim, 0);
    }
    for (std::size_t i = 0; i < transform.dims.size(); ++i) {
      add(transform.dims[i], transform.lengths[i].expect_int());
    }

    const KernelSite site = gpu_site(input.device());
    if (input.numel() == 0 || std::ranges::count(sizes, 0) > 0) {
      choice_.reason = "there is nothing to transform";
    } else if (site.obstacle != nullptr) {
      choice_.reason = site.obstacle;
    } else {
      choice_ = choose_engine(problem_, site.gpu, site.forced);
    }
  }

  bool has_kernels() const { return choice_.schedule.has_value(); }
  std::size_t kernel_passes() const {
    return choice_.schedule ? choice_.schedule->shapes.size() : 0;
  }
  bool works_in_place() const { return choice_.schedule && choice_.schedule->works_in_place; }

  void run_kernels(const at::Tensor& output) const {
    const Schedule& schedule = choice_.schedule.value();
    if (explanations) explanations->push_back({"keel", schedule.shapes.size(), choice_.reason});
    run(*get_plan(plan_passes(problem_, schedule)),
        {.inverse = transform_.inverse,
         .schedule = &schedule,
         .scale = transform_.scale(),
         .interior_gain = transform_.interior_gain()},
        input_, output);
  }

  at::Tensor run_cufft(const OutputLayout& layout) const {
    if (explanations) {
      explanations->push_back({"cufft", staged_passes(input_, transform_, layout), choice_.reason});
    }
    return staged_transform(input_, transform_, layout, make_cufft_engine);
  }

 private:
  const at::Tensor& input_;
  const Transform& transform_;
  const c10::cuda::CUDAGuard on_device_;
  Problem problem_;
  Choice choice_;
};

/// By address, since DLPack gives the same memory another storage.
bool lie_apart(const at::Tensor& one, const at::Tensor& other) {
  const auto ends_before = [](const at::Tensor& low, const at::Tensor& high) {
    const std::size_t bytes =
        at::detail::computeStorageNbytes(low.sizes(), low.strides(), low.itemsize());
    return reinterpret_cast<Address>(low.const_data_ptr()) + bytes <=
           reinterpret_cast<Address>(high.const_data_ptr());
  };
  return ends_before(one, other) || ends_before(other, one);
}

at::Tensor transform_in_own_layout(const at::Tensor& input, const Transform& transform) {
  return transform_on_gpu(input, transform, OutputLayout(input, transform));
}

}  // namespace

at::Tensor transform_on_gpu(const at::Tensor& input, const Transform& transform,
                            const OutputLayout& layout) {
  const Call call(input, transform, c10::asIntArrayRefUnchecked(layout.sizes),
                  c10::asIntArrayRefUnchecked(layout.strides));
  if (!call.has_kernels()) return call.run_cufft(layout);
  at::Tensor output = layout.allocate();
  call.run_kernels(output);
  return output;
}

void transform_on_gpu_into(const at::Tensor& input, const Transform& transform,
                           const at::Tensor& output) {
  const Call call(input, transform, output.sizes(), output.strides());
  const bool is_itself = input.const_data_ptr() == output.const_data_ptr() &&
                         input.dtype() == output.dtype() && input.sizes() == output.sizes() &&
                         input.strides() == output.strides();
  const bool is_safe = is_itself ? call.works_in_place() : lie_apart(input, output);
  at::assert_no_internal_overlap(output);
  if (call.has_kernels() && is_safe) return call.run_kernels(output);
  copy_into(transform_in_own_layout(input, transform), output);
}

std::size_t kernel_passes_on_gpu(const at::Tensor& input, const Transform& transform) {
  const OutputLayout layout(input, transform);
  return Call(input, transform, c10::asIntArrayRefUnchecked(layout.sizes),
              c10::asIntArrayRefUnchecked(layout.strides))
      .kernel_passes();
}

KernelSite gpu_site(c10::Device gpu) {
  // Every transform comes through here before it looks for a plan.
  adopt_torch_plan_limit(gpu.index());
  const ProcessState::Device& device = ProcessState::instance().device(gpu.index());
  const char* const obstacle = device.can_compile_kernels
                                   ? why_no_kernels(device.properties)
                                   : "PyTorch's NVRTC is older than this GPU";
  return {obstacle, device.properties, kernels_are_forced};
}

void launch_on_gpu(const PlanKey& key, const Launch& launch, const at::Tensor& input,
                   const at::Tensor& output) {
  const c10::cuda::CUDAGuard on_device(input.device());
  run(*get_plan(key), launch, input, output);
}

bool is_capturing(c10::Device gpu) {
  return ProcessState::instance().driver().is_capturing(
      to_keel(c10::cuda::getCurrentCUDAStream(gpu.index())));
}

void force_kernels(bool enabled) { kernels_are_forced = enabled; }

void implement_cuda(torch::Library& library) {
  library.impl("_transform", c10::DispatchKey::CUDA,
               TORCH_FN(transform_kernel<transform_in_own_layout>));
}

}  // namespace keel
