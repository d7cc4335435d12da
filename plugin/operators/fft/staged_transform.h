// The general case. Copies bring a transform of any layout down to the plain, dense ones that cuFFT
// and ATen's CPU transforms do; each copy is skipped where the data already fits.
#pragma once

#include <functional>

#include "plugin/operators/fft/output_layout.h"
#include "plugin/operators/fft/transform.h"

namespace keel {

/// A transform of the last one to three dimensions of a contiguous tensor, unscaled, within the
/// limits that CufftPlan lists, except that a C2R takes any spectrum.
struct DenseCall {
  Kind kind;  ///< c2c or one-sided.
  c10::IntArrayRef lengths;
  bool inverse;
  bool preserves_input = false;  ///< For a C2R, which otherwise may overwrite it.
  std::size_t subplan = 0;       ///< An index into `cufft_subplans`.
};
using DenseEngine = std::function<at::Tensor(const at::Tensor& input, const DenseCall& call)>;
/// Gives the engine for all the subplans of one transform, of any number of last dimensions.
using MakeEngine = DenseEngine (*)(const at::Tensor& input, Kind kind, c10::IntArrayRef lengths);

/// `to = from * scale`, in one kernel. They may be the same tensor.
void copy_scaled(const at::Tensor& to, const at::Tensor& from, double scale);

/// Removes the part of the DC and Nyquist bins that no real signal has, with ATen's operators.
void make_hermitian(const at::Tensor& spectrum, c10::IntArrayRef lengths);

at::Tensor staged_transform(const at::Tensor& input, const Transform& transform,
                            const OutputLayout& layout, MakeEngine make_engine);

/// The real dtype that the engine would compute in.
at::ScalarType engine_precision(const at::Tensor& input, const Transform& transform,
                                const OutputLayout& layout);

/// The passes over memory that this would make, counting the engine's as one for each dimension.
std::size_t staged_passes(const at::Tensor& input, const Transform& transform,
                          const OutputLayout& layout);

}  // namespace keel
