#pragma once

#include <ATen/core/Tensor.h>

#include "ops/dct/planner.h"
#include "plugin/operators/fft/transform.h"

namespace torch {
class Library;
}

namespace keel {

/// The private operator `keel::_cosine`: pads real values along one dimension, applies a
/// DctMatrix, and crops the result. It keeps the input's order of dimensions in memory.
struct CosineTransform {
  static constexpr const char* kBackwardName = "KeelCosineBackward";

  /// With the edge factors of scipy.fft.dct. The caller sets the dimension, lengths and precision.
  static CosineTransform as_in_scipy(std::int64_t type, Scaling scaling);

  std::int64_t dim = 0;
  std::int64_t type = 2;
  c10::SymInt length = 0;
  c10::SymInt output_length = 0;
  Scaling scaling = Scaling::none;  ///< With n the period of the cosines.
  double input_edge = 1;
  double output_edge = 1;
  at::ScalarType precision = at::kFloat;

  /// Throws unless it can be applied to `input`, which the kernels rely on.
  void check(const at::Tensor& input) const;
  /// An uninitialised result.
  at::Tensor allocate(const at::Tensor& input) const;
  /// These two need sizes that are not symbolic.
  DctMatrix matrix() const;
  DctProblem problem(const at::Tensor& input, const at::Tensor& output) const;

  CosineTransform adjoint(const at::Tensor& input) const;
  std::string identity() const;
  /// Calls the operator through the dispatcher.
  at::Tensor operator()(const at::Tensor& input) const;
};

/// The type whose matrix is this one's transpose, and so also its inverse.
constexpr std::int64_t transposed_type(std::int64_t type) {
  return type == 2 || type == 3 ? 5 - type : type;
}

/// Defines `keel::_cosine`.
void define_cosine(torch::Library& library);

}  // namespace keel
