// Derivatives of keel::_transform. The map is linear, so they need no saved tensor: backward
// applies its adjoint, and forward mode the map itself.
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/library.h>

#include "plugin/operators/transform.h"

namespace keel {
namespace {

using torch::autograd::variable_list;

class TransformBackward final : public torch::autograd::Node {
 public:
  TransformBackward(const at::Tensor& input, const Transform& forward)
      : Node(torch::autograd::collect_next_edges(input)), adjoint_(forward.adjoint(input)) {}

  std::string name() const override { return "KeelTransformBackward"; }

 private:
  variable_list apply(variable_list&& gradients) override {
    const at::Tensor& gradient = gradients.front();
    return {gradient.defined() ? adjoint_(gradient) : at::Tensor()};
  }

  const Transform adjoint_;
};

at::Tensor transform_with_gradient(const at::Tensor& input, const Transform& transform) {
  at::Tensor output = [&] {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    return transform(input);
  }();
  if (torch::autograd::compute_requires_grad(input)) {
    // deleteNode frees a long chain of nodes without recursing.
    const std::shared_ptr<TransformBackward> node(new TransformBackward(input, transform),
                                                  torch::autograd::deleteNode);
    torch::autograd::set_history(output, node);
  }
  constexpr std::uint64_t kLevel = 0;  // The only one that PyTorch has.
  if (const at::Tensor& tangent = input._fw_grad(kLevel); tangent.defined()) {
    output._set_fw_grad(transform(tangent), kLevel, /*is_inplace_op=*/false);
  }
  return output;
}

}  // namespace

TORCH_LIBRARY_IMPL(keel, Autograd, library) {
  library.impl("_transform", TORCH_FN(transform_kernel<transform_with_gradient>));
}

}  // namespace keel
