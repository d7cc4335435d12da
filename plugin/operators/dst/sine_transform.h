#pragma once

#include "plugin/operators/dct/cosine_transform.h"

namespace keel {

/// The private operator `keel::_sine`: pads real values along one dimension, applies a DST of type
/// 2 or 3, and crops the result. It is linear, and its adjoint is the other type.
struct SineTransform {
  static constexpr const char* kBackwardName = "KeelSineBackward";

  CosineTransform dct;  ///< The DCT inside it, as in ops/dst/kernel.cuh.

  SineTransform adjoint(const at::Tensor& input) const { return {dct.adjoint(input)}; }
  std::string identity() const { return dct.identity(); }
  /// Calls the operator through the dispatcher.
  at::Tensor operator()(const at::Tensor& input) const;
};

/// Defines `keel::_sine`.
void define_sine(torch::Library& library);

}  // namespace keel
