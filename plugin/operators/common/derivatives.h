// What the Autograd kernels of the private operators share. They make their own nodes, because
// torch::autograd::Function does not serve torch.func.
#pragma once

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Tensor.h>
#include <c10/core/GradMode.h>

#include <functional>
#include <string>
#include <vector>

namespace keel {

using Tensors = std::vector<at::Tensor>;

/// It must hold no tensor itself.
struct Backward {
  /// The gradient of input number `index`, from that of the output and the saved tensors.
  std::function<at::Tensor(std::size_t index, const at::Tensor& gradient, const Tensors& saved)>
      gradient;
  /// A text that differs wherever `gradient` does. Compiled autograd keys its graphs by it.
  std::function<std::string()> identity;
};

/// Gives `output` its place in the graph. Some input must need a gradient.
void record_backward(const char* name, const at::Tensor& output, const Tensors& inputs,
                     const Tensors& saved, Backward backward);

constexpr std::uint64_t kTangentLevel = 0;  // The only one that PyTorch has.

inline bool has_tangent(const at::Tensor& tensor) {
  return tensor.defined() && tensor._fw_grad(kTangentLevel).defined();
}
inline const at::Tensor& tangent_of(const at::Tensor& tensor) {
  return tensor._fw_grad(kTangentLevel);
}
inline void set_tangent(const at::Tensor& output, const at::Tensor& tangent) {
  output._set_fw_grad(tangent, kTangentLevel, /*is_inplace_op=*/false);
}
inline bool needs_gradient(const at::Tensor& tensor) {
  return tensor.defined() && tensor.requires_grad() && c10::GradMode::is_enabled();
}
inline bool needs_derivative(const at::Tensor& tensor) {
  return needs_gradient(tensor) || has_tangent(tensor);
}

template <typename Operator, typename... Arguments>
at::Tensor below_autograd(const Operator& call, const Arguments&... arguments) {
  const at::AutoDispatchBelowADInplaceOrView below;
  return call(arguments...);
}

/// The Autograd kernel of a linear map with an `adjoint`. It needs no saved tensor: backward
/// applies the adjoint, and forward mode the map itself.
template <typename Map>
at::Tensor with_linear_derivatives(const at::Tensor& input, const Map& map) {
  at::Tensor output = below_autograd(map, input);
  if (needs_gradient(input)) {
    const Map adjoint = map.adjoint(input);
    record_backward(Map::kBackwardName, output, {input}, {},
                    {[adjoint](std::size_t, const at::Tensor& gradient, const Tensors&) {
                       return adjoint(gradient);
                     },
                     [adjoint] { return adjoint.identity(); }});
  }
  if (has_tangent(input)) set_tangent(output, map(tangent_of(input)));
  return output;
}

}  // namespace keel
