// The row kernels in the emulator, against the definition of the transform in double precision.
#include <gtest/gtest.h>

#include <complex>
#include <limits>
#include <random>

#include "tests/support/block_emulator.h"
// The emulator has to come first.
#include "ops/kernels/row_transform.cuh"
#include "ops/plan.h"
#include "ops/planner.h"
#include "runtime/errors.h"
#include "runtime/units.h"

namespace keel {
namespace {

using Exact = std::complex<double>;
using Kernel = void (*)(const RowArguments&, Complex*, unsigned, unsigned);

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

template <int Length = kShortestRow>
Kernel find_kernel(Kind kind, int length) {
  if constexpr (Length < kLongestRow) {
    if (length > Length) return find_kernel<2 * Length>(kind, length);
  }
  Kernel found = nullptr;
  unrolled<static_cast<int>(Kind::half_to_real) + 1>([&](auto index) {
    constexpr auto candidate = static_cast<Kind>(decltype(index)::value);
    if (kind == candidate) found = transform_rows<candidate, Length>;
  });
  return found;
}

class RowKernelTest : public testing::TestWithParam<std::tuple<int, int>> {
 protected:
  /// Whole rows with no gaps. The last block is not full.
  Launch plain() const {
    const int half = length / 2 + 1;
    const int input_length = kind == Kind::half_to_real ? half : length;
    return {.rows = geometry.rows_per_block + 1,
            .input_stride = input_length,
            .input_length = input_length,
            .output_length = kind == Kind::real_to_half ? half : length};
  }

  /// Whatever the kernel should not read, or should overwrite, is a NaN. The arrays end with their
  /// last element, so that AddressSanitizer sees any step beyond.
  void fill(const Launch& launch) {
    std::mt19937 random(length);
    std::normal_distribution<float> normal;
    input.assign(((launch.rows - 1) * launch.input_stride + launch.input_length) * input_width,
                 kNan);
    for (std::size_t i = 0; i < input.size(); ++i) {
      const auto element = static_cast<std::int64_t>(i) / input_width;
      if (element % launch.input_stride < launch.input_length) input[i] = normal(random);
    }
    output.assign(launch.rows * launch.output_length * output_width, kNan);
  }

  void run(Launch launch) {
    launch.input = input.data();
    launch.output = output.data();
    const RowArguments arguments = to_row_arguments(launch);
    const Kernel kernel = find_kernel(kind, length);
    for (unsigned block = 0; block < divide_up(launch.rows, geometry.rows_per_block); ++block) {
      std::vector<Complex> shared(geometry.shared_bytes() / sizeof(Complex), {kNan, kNan});
      emulator::run_block(geometry.threads_per_block(), [&](unsigned thread) {
        kernel(arguments, shared.data(), block, thread);
      });
    }
  }

  static Exact element(const std::vector<float>& data, std::int64_t index, int width) {
    return {data[index * width], width == 2 ? data[index * width + 1] : 0};
  }

  Exact by_definition(const Launch& launch, std::int64_t row, std::int64_t point) const {
    const auto is_interior = [&](std::int64_t bin) { return bin != 0 && bin != length / 2; };
    const Exact step = std::polar(
        1.0, (launch.inverse ? 2 : -2) * std::numbers::pi * static_cast<double>(point) / length);
    Exact root = 1;
    Exact sum = 0;
    for (std::int64_t i = 0; i < launch.input_length; ++i, root *= step) {
      const bool mirrored = kind == Kind::half_to_real && is_interior(i);
      sum += element(input, row * launch.input_stride + i, input_width) * root *
             (mirrored ? 2 * launch.interior_gain : 1);
    }
    if (kind == Kind::real_to_half && is_interior(point)) sum *= launch.interior_gain;
    return launch.scale * (writes_real(kind) ? sum.real() : sum);
  }

  /// The definition is slow, so a long row is checked at its ends and at an odd step between.
  void expect_correct(const Launch& launch) {
    fill(launch);
    run(launch);
    ASSERT_TRUE(std::ranges::none_of(output, [](float value) { return std::isnan(value); }));
    const std::int64_t step = length / 256 | 1;
    double error = 0;
    double size = 0;
    for (std::int64_t i = 0; i < launch.rows * launch.output_length; ++i) {
      const std::int64_t point = i % launch.output_length;
      if (point % step != 0 && point != launch.output_length - 1) continue;
      const Exact want = by_definition(launch, i / launch.output_length, point);
      error += std::norm(element(output, i, output_width) - want);
      size += std::norm(want);
    }
    EXPECT_LT(std::sqrt(error / size), 3e-7);
  }

  const Kind kind = static_cast<Kind>(std::get<0>(GetParam()));
  const int length = 1 << std::get<1>(GetParam());
  const RowGeometry geometry = row_geometry(kind, length);
  const int input_width = reads_real(kind) ? 1 : 2;
  const int output_width = writes_real(kind) ? 1 : 2;
  std::vector<float> input;
  std::vector<float> output;
};

TEST_P(RowKernelTest, MatchesTheDefinitionPlainAndWithEverythingFused) {
  Launch launch = plain();
  expect_correct(launch);

  // Odd lengths and strides also put real rows at addresses that pairs cannot be loaded from.
  launch.inverse = true;
  launch.scale = 0.37;
  launch.input_length = launch.input_length / 2 | 1;
  launch.input_stride += 3;
  launch.output_length = (launch.output_length - 3) | 1;
  if (is_one_sided(kind)) launch.interior_gain = reads_real(kind) ? 2 : 0.5;
  expect_correct(launch);
}

INSTANTIATE_TEST_SUITE_P(EveryKernel, RowKernelTest,
                         testing::Combine(testing::Range(0, 5), testing::Range(4, 14)),
                         [](const auto& info) {
                           return concat(to_string(static_cast<Kind>(std::get<0>(info.param))), '_',
                                         1 << std::get<1>(info.param));
                         });

}  // namespace
}  // namespace keel
