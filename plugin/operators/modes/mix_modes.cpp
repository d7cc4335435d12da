#include "plugin/operators/modes/mix_modes.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/einsum.h>

#include <algorithm>

#include "ops/bmm/planner.h"
#include "plugin/operators/common/definitions.h"
#include "plugin/operators/common/derivatives.h"
#include "plugin/operators/common/dtypes_and_dims.h"
#include "plugin/operators/common/run_program.h"

namespace keel {
namespace {

constexpr std::int64_t kFirstMode = 2;

std::int64_t row_dim(bool is_adjoint) { return is_adjoint ? 1 : 0; }
std::int64_t column_dim(bool is_adjoint) { return is_adjoint ? 0 : 1; }

at::Tensor allocate_mixed(const MixModes& call, const at::Tensor& left, const at::Tensor& right) {
  c10::SymDimVector sizes(left.sym_sizes());
  sizes[0] = left.sym_size(row_dim(call.left_adjoint));
  sizes[1] = right.sym_size(column_dim(call.right_adjoint));
  return left.new_empty_symint(sizes);
}

/// The kernel takes rows and columns with any strides.
at::Tensor with_contiguous_modes(const at::Tensor& operand) {
  std::int64_t stride = 1;
  for (std::int64_t dim = operand.dim() - 1; dim >= kFirstMode; --dim) {
    if (operand.size(dim) > 1 && operand.stride(dim) != stride) return operand.contiguous();
    stride *= operand.size(dim);
  }
  return operand;
}

/// Of a tensor with contiguous modes.
StridedMatrices strides_of(const at::Tensor& operand, bool is_adjoint) {
  return {1, operand.stride(row_dim(is_adjoint)), operand.stride(column_dim(is_adjoint)),
          is_adjoint};
}

/// Whether cuBLAS is faster, though it needs the modes to be outermost. Fitted on an H200.
bool repays_copies(const BmmProblem& problem) {
  constexpr std::int64_t kMinSide = 32;
  constexpr std::int64_t kMinDepth = 128;
  constexpr std::int64_t kMinProducts = 1 << 26;
  const std::int64_t products = problem.batch * problem.rows * problem.depth * problem.columns;
  return std::min({problem.rows, problem.depth, problem.columns}) >= kMinSide &&
         (problem.depth >= kMinDepth || products >= kMinProducts);
}

/// Not a lazy conjugate, which PyTorch ignores inside a kernel that a dispatch mode has called.
at::Tensor plain(const at::Tensor& operand, bool is_adjoint) {
  return is_adjoint ? operand.transpose(0, 1).conj_physical() : operand;
}

at::Tensor compute_mixed(const MixModes& call, const at::Tensor& given_left,
                         const at::Tensor& given_right) {
  const at::Tensor left = with_contiguous_modes(given_left);
  const at::Tensor right = with_contiguous_modes(given_right);
  const at::Tensor output = allocate_mixed(call, left, right);
  const auto plan = [&](const KernelSite& /*site*/) -> Planned<Program> {
    const BmmProblem problem{.values = {precision_of(left.scalar_type()), /*is_complex=*/true},
                             .batch = c10::multiply_integers(left.sizes().slice(kFirstMode)),
                             .rows = output.size(0),
                             .depth = left.size(column_dim(call.left_adjoint)),
                             .columns = output.size(1),
                             .left = strides_of(left, call.left_adjoint),
                             .right = strides_of(right, call.right_adjoint),
                             .output = strides_of(output, /*is_adjoint=*/false)};
    if (repays_copies(problem)) return Unsupported{"cuBLAS is faster"};
    return plan_bmm(problem);
  };
  const auto unfused = [&] {
    return at::einsum("ik...,kj...->ij...",
                      {plain(left, call.left_adjoint), plain(right, call.right_adjoint)});
  };
  return run_fused_or_unfused(left, output, plan, unfused, {right.const_data_ptr()});
}

Backward backward_of(const MixModes& call) {
  const auto gradient_of = [call](std::size_t index, const at::Tensor& gradient,
                                  const Tensors& saved) {
    const auto [left, right] = call;
    if (index == 0) {
      return left ? MixModes{right, true}(saved[1], gradient)
                  : MixModes{false, !right}(gradient, saved[1]);
    }
    return right ? MixModes{true, left}(gradient, saved[0])
                 : MixModes{!left, false}(saved[0], gradient);
  };
  return {gradient_of, [call] { return identity_of(call.left_adjoint, call.right_adjoint); }};
}

at::Tensor differentiate_mixed(const MixModes& call, const at::Tensor& left,
                               const at::Tensor& right) {
  at::Tensor output = below_autograd(call, left, right);
  if (needs_gradient(left) || needs_gradient(right)) {
    const Tensors saved{needs_gradient(right) ? left : at::Tensor(),
                        needs_gradient(left) ? to_save(right) : at::Tensor()};
    record_backward("KeelMixModesBackward", output, {left, right}, saved, backward_of(call));
  }
  set_bilinear_tangent(output, call, left, right);
  return output;
}

/// Gives `Function` the signature of the schema, and checks what the kernel relies on.
template <at::Tensor (*Function)(const MixModes&, const at::Tensor&, const at::Tensor&)>
at::Tensor mix_kernel(const at::Tensor& left, const at::Tensor& right, bool left_adjoint,
                      bool right_adjoint) {
  const at::ScalarType dtype = left.scalar_type();
  TORCH_CHECK((dtype == at::kComplexFloat || dtype == at::kComplexDouble) &&
                  right.scalar_type() == dtype && left.device() == right.device() &&
                  left.dim() > kFirstMode && left.dim() == right.dim(),
              kMisused);
  TORCH_SYM_CHECK(
      left.sym_size(column_dim(left_adjoint)).sym_eq(right.sym_size(row_dim(right_adjoint))),
      kMisused);
  for (std::int64_t dim = kFirstMode; dim < left.dim(); ++dim) {
    TORCH_SYM_CHECK(left.sym_size(dim).sym_eq(right.sym_size(dim)), kMisused);
  }
  return Function({left_adjoint, right_adjoint}, left, right);
}

}  // namespace

at::Tensor MixModes::operator()(const at::Tensor& left, const at::Tensor& right) const {
  static const auto handle = c10::Dispatcher::singleton()
                                 .findSchemaOrThrow("keel::_mix_modes", "")
                                 .typed<decltype(mix_kernel<compute_mixed>)>();
  return handle.call(left, right, left_adjoint, right_adjoint);
}

void define_mix_modes(torch::Library& library) {
  define_primitive(library, "_mix_modes",
                   "(Tensor self, Tensor other, bool self_adjoint, bool other_adjoint) -> Tensor",
                   mix_kernel<compute_mixed>, mix_kernel<allocate_mixed>,
                   mix_kernel<differentiate_mixed>);
}

}  // namespace keel
