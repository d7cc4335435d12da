// Autograd's nodes, tangents and version counters. Keel makes its own nodes, because
// torch::autograd::Function does not serve torch.func.
#pragma once

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Tensor.h>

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
/// The tensor without its tangent.
inline at::Tensor primal_of(const at::Tensor& tensor) { return tensor._fw_primal(kTangentLevel); }

/// Tells autograd that the tensor is being overwritten.
inline void bump_version(const at::Tensor& tensor) { tensor.unsafeGetTensorImpl()->bump_version(); }

/// While it lives, autograd records nothing that this thread calls, not even views and writes.
using BelowAutograd = at::AutoDispatchBelowADInplaceOrView;

}  // namespace keel
