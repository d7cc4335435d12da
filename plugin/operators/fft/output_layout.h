#pragma once

#include "plugin/operators/fft/transform.h"

namespace keel {

/// The shape of a transform's result. It is dense. Every device and the shape function use this, so
/// that they cannot disagree.
struct OutputLayout {
  OutputLayout(const at::Tensor& input, const Transform& transform);

  at::Tensor allocate() const;

  c10::DimVector order;  ///< Outermost dimension first.
  c10::SymDimVector sizes;
  c10::SymDimVector strides;
  at::TensorOptions options;
};

}  // namespace keel
