// The general case. Copies bring a transform of any layout down to the plain, dense one that cuFFT
// and ATen's CPU transforms do; each copy is skipped where the data already fits.
#pragma once

#include <c10/util/FunctionRef.h>

#include "plugin/operators/fft/output_layout.h"
#include "plugin/operators/fft/transform.h"

namespace keel {

/// A transform with its dimensions rearranged: the batch first, and the one-sided dimension last.
struct Staging {
  Staging(const at::Tensor& input, const Transform& transform, const OutputLayout& layout);

  Kind kind;  ///< The engine's: c2c or one-sided.
  c10::DimVector permutation;
  c10::DimVector lengths;
  c10::DimVector padded_sizes;
  at::ScalarType precision;  ///< The real dtype that the engine computes in.
};

/// What one call of the engine does: a transform, or some of its dimensions.
struct Step {
  at::Tensor input;  ///< On the meta device, if an earlier step gives it.
  Transform transform;
  OutputLayout layout;
  Staging staging;
  double scale;  ///< It takes the place of the transform's.
};

/// A transform of the last one to three dimensions of a contiguous tensor, unscaled, within the
/// limits that CufftPlan lists, except that a C2R takes any spectrum.
struct DenseCall {
  Kind kind;  ///< c2c or one-sided.
  c10::IntArrayRef lengths;
  bool inverse;
  bool preserves_input;  ///< For a C2R, which otherwise may overwrite it.
};
using DenseEngine = c10::function_ref<at::Tensor(const at::Tensor& input, const DenseCall& call)>;

/// `to = from * scale`, in one kernel. They may be the same tensor.
void copy_scaled(const at::Tensor& to, const at::Tensor& from, double scale);

/// A C2R's input or a copy of it, without the part of the DC and Nyquist bins that no real signal
/// has. It uses ATen's operators.
at::Tensor made_hermitian(const at::Tensor& input, const DenseCall& call);

at::Tensor staged_transform(const at::Tensor& input, const Step& step, DenseEngine engine);

/// The passes over memory that this would make, counting the engine's as one for each dimension.
std::size_t staged_passes(const Step& step);

}  // namespace keel
