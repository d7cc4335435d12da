#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/DimVector.h>
#include <torch/library.h>

#include <string>

namespace keel {

/// `torch.roll`, which makes a pass over memory for each dimension, in one pass. It is the private
/// operator `keel::_roll`.
struct Roll {
  static constexpr const char* kBackwardName = "KeelRollBackward";

  c10::DimVector dims;    ///< No two are the same.
  c10::DimVector shifts;  ///< Each is less than its dimension's size, and not zero.

  Roll adjoint(const at::Tensor& input) const;
  std::string identity() const;

  /// Calls `keel::_roll` through the dispatcher, or `torch.roll` for a tensor subclass.
  at::Tensor operator()(const at::Tensor& input) const;
};

void define_roll(torch::Library& library);

}  // namespace keel
