// torch.fft's transforms, with its arguments, dtypes and refusals, as compositions over Transform.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>
#include <string_view>

#include "plugin/operators/fft/transform.h"

namespace keel {

/// One of the eighteen, such as rfft2.
struct Fft {
  std::string name;
  Kind kind;  ///< c2c takes real input too.
  bool inverse;
};

using Norm = std::optional<std::string_view>;

struct FftOptions {
  Norm norm;
  bool centered = false;
  at::Tensor* out = nullptr;
};

Scaling scaling_for(Norm norm, bool inverse);
/// The dimensions that a transform over several takes, from its `s` and its `dim`.
c10::DimVector chosen_dims(const at::Tensor& input, at::OptionalSymIntArrayRef shape,
                           at::OptionalIntArrayRef dims);

/// The transform that a call asks for, before it is fitted to the input.
Transform describe(const Fft& fft, const at::Tensor& input, std::optional<c10::SymInt> n,
                   std::int64_t dim, Norm norm);
Transform describe(const Fft& fft, const at::Tensor& input, at::OptionalSymIntArrayRef shape,
                   at::OptionalIntArrayRef dims, Norm norm);

at::Tensor fft_1d(const Fft& fft, const at::Tensor& input, std::optional<c10::SymInt> n,
                  std::int64_t dim, const FftOptions& options);

at::Tensor fft_nd(const Fft& fft, const at::Tensor& input, at::OptionalSymIntArrayRef shape,
                  at::OptionalIntArrayRef dims, const FftOptions& options);

/// The passes over memory that Keel's kernels would make for `fft_nd`, or 0 if cuFFT or ATen would
/// get it. Nothing is transformed. torch_keel.distributed budgets its memory by this.
std::int64_t kernel_passes(const Fft& fft, const at::Tensor& input, c10::IntArrayRef lengths,
                           c10::IntArrayRef dims);

}  // namespace keel
