#pragma once

#include <ATen/core/Tensor.h>

#include "plugin/operators/transform.h"

namespace keel {

/// The private operator `keel::_cosine`: pads real values along one dimension, applies the matrix
/// of a Cosine, and crops the result. It keeps the input's order of dimensions in memory.
struct CosineTransform {
  static constexpr const char* kBackwardName = "KeelCosineBackward";

  std::int64_t dim = 0;
  std::int64_t type = 2;
  c10::SymInt length = 0;
  c10::SymInt output_length = 0;
  Scaling scaling = Scaling::none;  ///< With n the period of the cosines.
  double input_edge = 1;
  double output_edge = 1;
  at::ScalarType precision = at::kFloat;

  CosineTransform adjoint(const at::Tensor& input) const;
  std::string identity() const;
  /// Calls the operator through the dispatcher.
  at::Tensor operator()(const at::Tensor& input) const;
};

/// The type whose matrix is this one's transpose, and so also its inverse.
constexpr std::int64_t transposed_type(std::int64_t type) {
  return type == 2 || type == 3 ? 5 - type : type;
}

}  // namespace keel
