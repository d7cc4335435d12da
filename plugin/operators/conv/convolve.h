#pragma once

#include <ATen/core/Tensor.h>

namespace torch {
class Library;
}

namespace keel {

/// The private operator `keel::_convolve`: `count` results of a convolution or a correlation along
/// the last dimension, from `start` on, as in ConvProblem. Its derivatives are more of the same.
///
/// The two tensors have as many dimensions, and the others broadcast. They are both real or both
/// complex, with one working precision. The result is contiguous.
struct Convolve {
  c10::SymInt start;
  c10::SymInt count;
  bool correlates = false;
  at::ScalarType precision = at::kFloat;  ///< The real dtype of the result.

  c10::SymDimVector output_sizes(const at::Tensor& signal, const at::Tensor& taps) const;
  /// Calls the operator through the dispatcher.
  at::Tensor operator()(const at::Tensor& signal, const at::Tensor& taps) const;
};

/// Below the dispatcher, by Keel's kernels or else by plain transforms.
at::Tensor compute_convolution(const Convolve& call, const at::Tensor& signal,
                               const at::Tensor& taps);

/// Defines `keel::_convolve`.
void define_convolve(torch::Library& library);

}  // namespace keel
