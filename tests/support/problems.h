#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "ops/fft/problem.h"

namespace keel {

inline constexpr std::array kKinds = {Kind::c2c, Kind::r2c_twosided, Kind::c2r_twosided, Kind::r2c,
                                      Kind::c2r};

/// Of whole, contiguous arrays. `sizes` are the batch's sizes and the lengths, and `axes` the
/// places of the lengths, in rising order.
inline Problem dense_problem(Kind kind, const std::vector<std::int64_t>& sizes,
                             const std::vector<int>& axes,
                             Precision precision = Precision::float32) {
  Problem problem{kind, precision, precision, false, std::vector<Dimension>(sizes.size())};
  std::int64_t input_stride = 1;
  std::int64_t output_stride = 1;
  for (int i = static_cast<int>(sizes.size()) - 1; i >= 0; --i) {
    const auto size_unless = [&](Kind halving) {
      return i == axes.back() && kind == halving ? sizes[i] / 2 + 1 : sizes[i];
    };
    Dimension& dimension = problem.dimensions[i];
    dimension = {std::ranges::count(axes, i) * sizes[i], size_unless(Kind::c2r),
                 size_unless(Kind::r2c), input_stride, output_stride};
    input_stride *= dimension.input_size;
    output_stride *= dimension.output_size;
  }
  return problem;
}

}  // namespace keel
