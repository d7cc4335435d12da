// keel::_transform on a GPU, by the engine that the planner chooses.
#include <ATen/MemoryOverlap.h>
#include <ATen/ops/empty_permuted.h>

#include "ops/fft/addressing.h"
#include "ops/fft/recent_programs.h"
#include "plugin/compat/cuda_tensors.h"
#include "plugin/compat/tensor_internals.h"
#include "plugin/operators/common/dtypes_and_dims.h"
#include "plugin/operators/common/explanation.h"
#include "plugin/operators/common/run_program.h"
#include "plugin/operators/fft/cufft_transform.h"
#include "plugin/operators/fft/gpu_transform.h"
#include "plugin/operators/fft/problem_of.h"
#include "plugin/operators/fft/schemas.h"
#include "plugin/operators/fft/staged_transform.h"

namespace keel {
namespace {

using SharedProgram = std::shared_ptr<const Planned<Program>>;

SharedProgram plan_transform(const at::Tensor& input, const Transform& transform,
                             c10::IntArrayRef sizes, c10::IntArrayRef strides) {
  const KernelSite site = kernel_site(input);
  const bool is_empty = input.numel() == 0 || std::ranges::count(sizes, 0) > 0;
  if (const char* reason = is_empty ? "there is nothing to transform" : site.unsupported_reason) {
    return std::make_shared<const Planned<Program>>(Unsupported{reason});
  }
  static thread_local RecentPrograms recent;
  return recent.plan(problem_of(input, transform, sizes, strides), transform.fft_scaling(),
                     site.gpu);
}

/// A transform into an output of these sizes and strides, with the engine that it gets.
class Call {
 public:
  Call(const at::Tensor& input, const Transform& transform, c10::IntArrayRef sizes,
       c10::IntArrayRef strides)
      : input_(input),
        transform_(transform),
        planned_(plan_transform(input, transform, sizes, strides)) {}

  bool is_too_scattered() const {
    return !has_kernels() && std::string_view(program().unsupported().reason) == kTooScattered;
  }
  bool has_kernels() const { return static_cast<bool>(program()); }
  std::size_t kernel_passes() const {
    if (!has_kernels()) return 0;
    const Program& general = program()->general();
    // Rows of a spectrum are padded by up to a tenth.
    const std::size_t spectrum = writes_real(transform_.kind) ? input_.nbytes() / 10 * 11 : 0;
    return general.workspace_size > spectrum ? 0 : general.launches.size();
  }
  bool works_in_place() const {
    return has_kernels() && program()->works_in_place && program()->general().works_in_place;
  }

  void run_kernels(const at::Tensor& output) const { run_program(*program(), input_, output); }

  at::Tensor run_cufft(const OutputLayout& layout) const {
    return transform_by_cufft(input_, transform_, layout, program().unsupported().reason);
  }

 private:
  const Planned<Program>& program() const { return *planned_; }

  const at::Tensor& input_;
  const Transform& transform_;
  const SharedProgram planned_;
};

/// By address, since DLPack gives the same memory another storage.
bool lie_apart(const at::Tensor& one, const at::Tensor& other) {
  const auto ends_before = [](const at::Tensor& low, const at::Tensor& high) {
    return reinterpret_cast<Address>(low.const_data_ptr()) + compat::bytes_spanned(low) <=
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
  const c10::IntArrayRef sizes = c10::asIntArrayRefUnchecked(layout.sizes);
  const c10::IntArrayRef strides = c10::asIntArrayRefUnchecked(layout.strides);
  const Call call(input, transform, sizes, strides);
  if (call.is_too_scattered() && !input.permute(layout.order).is_contiguous()) {
    // In the output's order and with no gaps, neighbouring dimensions of the batch merge.
    const at::Tensor dense = at::empty_permuted(input.sizes(), layout.order, input.options());
    at::Tensor output = transform_on_gpu(dense.copy_(input), transform, layout);
    if (explanations) ++explanations->back().passes;
    return output;
  }
  if (!call.has_kernels()) return call.run_cufft(layout);
  at::Tensor output = compat::empty_strided_cuda(sizes, strides, layout.options);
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
  // After cuFFT, the copy takes the place of the pass that scales, and gives the same bits. A C2R
  // has scaled its input instead, and a narrower result could overflow unscaled.
  const bool scales_by_copy = !call.has_kernels() && !call.is_too_scattered() &&
                              transform.kind != Kind::c2r &&
                              transform.precision == working_dtype(transform.precision);
  Transform rest = transform;
  if (scales_by_copy) rest.scaling = Scaling::none;
  const at::Tensor result = transform_in_own_layout(input, rest);
  if (explanations) ++explanations->back().passes;
  copy_scaled(output, result, scales_by_copy ? transform.scale() : 1);
}

std::size_t kernel_passes_on_gpu(const at::Tensor& input, const Transform& transform) {
  const OutputLayout layout(input, transform);
  return Call(input, transform, c10::asIntArrayRefUnchecked(layout.sizes),
              c10::asIntArrayRefUnchecked(layout.strides))
      .kernel_passes();
}

void implement_cuda(torch::Library& library) {
  library.impl("_transform", c10::DispatchKey::CUDA,
               TORCH_FN(transform_kernel<transform_in_own_layout>));
}

}  // namespace keel
