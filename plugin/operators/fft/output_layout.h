#pragma once

#include "plugin/operators/fft/transform.h"

namespace keel {

/// The tensor's dimensions by their strides, from the outermost.
c10::DimVector memory_order(const at::Tensor& tensor);

/// The shape of a transform's result. It is dense. Every device and the shape function use this, so
/// that they cannot disagree.
struct OutputLayout {
  OutputLayout(const at::Tensor& input, const Transform& transform);
  OutputLayout(const at::Tensor& input, const Transform& transform, c10::DimVector wanted_order);

  at::Tensor allocate() const;

  c10::DimVector order;  ///< Outermost dimension first.
  c10::SymDimVector sizes;
  c10::SymDimVector strides;
  at::TensorOptions options;
};

}  // namespace keel
