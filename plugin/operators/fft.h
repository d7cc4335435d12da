// torch.fft's transforms, with its arguments, types and refusals, as compositions over Transform.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>
#include <string_view>

#include "ops/kernels/row_arguments.cuh"

namespace keel {

/// One of the eighteen, such as rfft2.
struct Fft {
  std::string name;
  Kind kind;  ///< complex_to_complex takes real input too.
  bool inverse;
};

using Norm = std::optional<std::string_view>;

at::Tensor fft_1d(const Fft& fft, const at::Tensor& input, std::optional<c10::SymInt> n,
                  std::int64_t dim, Norm norm);

at::Tensor fft_nd(const Fft& fft, const at::Tensor& input, at::OptionalSymIntArrayRef shape,
                  at::OptionalIntArrayRef dims, Norm norm);

}  // namespace keel
