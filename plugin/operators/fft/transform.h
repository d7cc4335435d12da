#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/DimVector.h>

#include <cstdint>

#include "ops/common/kind.h"
#include "ops/fft/scales.h"

namespace keel {

/// What the result is divided by, with n the product of the lengths. ATen numbers them alike.
enum class Scaling { none, root_n, n };

/// The one linear map behind every Fourier transform: pad the input with zeros, transform it, scale
/// it, and crop the result.
///
/// Its adjoint is another Transform, and that gives backward, double backward and forward mode. It
/// is the private operator `keel::_transform`, and computes 16-bit dtypes in float32.
struct Transform {
  static constexpr const char* kBackwardName = "KeelTransformBackward";

  c10::DimVector dims;  ///< A one-sided kind halves the last of these.
  c10::SymDimVector lengths;
  c10::SymDimVector output_lengths;
  Kind kind = Kind::c2c;
  bool inverse = false;
  Scaling scaling = Scaling::none;
  /// A one-sided spectrum's interior bins each stand for two. The inverse real transform counts
  /// them twice and the forward one once; their adjoints, marked by this, do the opposite.
  bool swapped_weights = false;
  /// Point 0 of each dimension is in its middle, before and after. Only for whole, two-sided ones.
  bool centered = false;
  at::ScalarType precision = at::kFloat;  ///< The real dtype of the result.
  /// The result's dimensions in memory, from the outermost. If this is empty they follow the
  /// input's. Otherwise the adjoint's result is contiguous.
  c10::DimVector order{};
  /// Where cuFFT does the work, it may compute float16 in float16, as it does for PyTorch.
  bool allows_half_arithmetic = false;

  /// The size of the `i`th dimension before cropping the output, and after padding the input.
  c10::SymInt whole_output_length(std::size_t i) const;
  c10::SymInt whole_input_length(std::size_t i) const;

  /// Asks for the whole result, and returns as much of `input` as the lengths take.
  at::Tensor fit(at::Tensor input);

  double scale() const;
  /// The factor on the interior bins, against the usual transform of this kind.
  double interior_scale() const;
  FftScaling fft_scaling() const { return {inverse, scale(), interior_scale()}; }

  /// Throws unless it can be applied to `input`, which the kernels rely on.
  void check(const at::Tensor& input) const;
  Transform adjoint(const at::Tensor& input) const;
  std::string identity() const;

  /// Calls `keel::_transform` through the dispatcher.
  at::Tensor operator()(const at::Tensor& input) const;
};

constexpr const char* kTransformSchema =
    "_transform(Tensor self, int[] dims, SymInt[] lengths, SymInt[] output_lengths, int kind, "
    "bool inverse, int scaling, bool swapped_weights, bool centered, "
    "ScalarType precision, int[] order=[]) -> Tensor";

/// Gives `Function` the signature of that schema.
template <at::Tensor (*Function)(const at::Tensor&, const Transform&)>
at::Tensor transform_kernel(const at::Tensor& input, c10::IntArrayRef dims,
                            c10::SymIntArrayRef lengths, c10::SymIntArrayRef output_lengths,
                            std::int64_t kind, bool inverse, std::int64_t scaling,
                            bool swapped_weights, bool centered, at::ScalarType precision,
                            c10::IntArrayRef order) {
  const Transform transform{{dims.begin(), dims.end()},
                            {lengths.begin(), lengths.end()},
                            {output_lengths.begin(), output_lengths.end()},
                            static_cast<Kind>(kind),
                            inverse,
                            static_cast<Scaling>(scaling),
                            swapped_weights,
                            centered,
                            precision,
                            {order.begin(), order.end()}};
  transform.check(input);
  return Function(input, transform);
}

}  // namespace keel
