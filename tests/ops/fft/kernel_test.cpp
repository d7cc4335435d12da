// The kernels in the emulator, against the definition of the transform.
#include <gtest/gtest.h>

#include "runtime/errors.h"
#include "tests/support/emulated_transform.h"
#include "tests/support/problems.h"

namespace keel {
namespace {

using emulator::transform;

constexpr double kSingleError = 4e-7;
constexpr double kDoubleError = 2e-15;

class KernelTest : public testing::TestWithParam<Kind> {
 protected:
  std::int64_t between(std::int64_t min, std::int64_t max) {
    return std::uniform_int_distribution(min, max)(random);
  }

  /// In any order, and now and then with gaps.
  void scatter(Problem& problem, std::int64_t Dimension::*size, std::int64_t Dimension::*stride) {
    std::vector<Dimension*> order;
    for (Dimension& dimension : problem.dimensions) order.insert(order.begin(), &dimension);
    if (between(0, 1) == 0) std::ranges::shuffle(order, random);
    std::int64_t next = 1;
    for (Dimension* dimension : order) {
      dimension->*stride = next + between(0, 4) / 4;
      next = dimension->*stride * dimension->*size;
    }
  }

  Problem random_problem() {
    std::vector<std::int64_t> sizes(between(1, 4));
    std::vector<int> axes;
    for (int i = 0; i < std::ssize(sizes); ++i) {
      sizes[i] = between(1, std::array{300, 48, 20, 9}.at(sizes.size() - 1));
      if (between(0, 2) > 0 || (axes.empty() && i + 1 == std::ssize(sizes))) axes.push_back(i);
    }
    Problem problem = dense_problem(kind, sizes, axes);
    problem.centered = !is_onesided(kind) && between(0, 3) == 0;
    for (Dimension& axis : problem.dimensions) {
      if (axis.length == 0 || problem.centered) continue;
      if (between(0, 3) == 0) axis.input_size = between(1, axis.input_size);
      if (between(0, 3) == 0) axis.output_size = between(1, axis.output_size);
    }
    scatter(problem, &Dimension::input_size, &Dimension::input_stride);
    scatter(problem, &Dimension::output_size, &Dimension::output_stride);
    if (between(0, 9) == 0) problem.dimensions.front().input_stride = 0;
    return problem;
  }

  const Kind kind = GetParam();
  std::mt19937 random{static_cast<unsigned>(kind)};
};

TEST_P(KernelTest, EveryLengthUpTo512MatchesTheDefinition) {
  for (int length = 1; length <= 512; ++length) {
    const Problem problem = dense_problem(kind, {2, length}, {1});
    EXPECT_LT(transform(problem, {.inverse = length % 3 == 0}).error, kSingleError) << length;
  }
}

TEST_P(KernelTest, LongLinesTakeOnePass) {
  for (const int length : {1000, 1009, 1024, 2048, 4096, 4099, 8192, 15015, 16384}) {
    const auto [error, passes] = transform(dense_problem(kind, {2, length}, {1}));
    EXPECT_LT(error, kSingleError) << length;
    EXPECT_EQ(passes, 1);
  }
}

TEST(BluesteinTest, RoundedRootsOfUnityDoNotScaleTheResult) {
  for (const int length : {421, 1009, 1030}) {
    const Problem problem = dense_problem(Kind::c2c, {16, length}, {1});
    const Planned<Program> program = plan_fft(problem, {}, emulator::gpu_with(227_KiB));
    emulator::Array values(problem, problem.input, /*real=*/false, &Dimension::input_size,
                           &Dimension::input_stride);
    const emulator::Array output = values;
    std::mt19937 random(length);
    values.fill(random);
    const auto got = emulator::checked_run(*program, values, output, 227_KiB);
    const auto wanted = emulator::by_definition(values.elements(), problem, {});
    double excess = 0;
    double energy = 0;
    for (std::size_t i = 0; i < got.size(); ++i) {
      excess += std::real((got[i] - wanted[i]) * std::conj(wanted[i]));
      energy += std::norm(wanted[i]);
    }
    EXPECT_LT(std::abs(excess / energy), 2e-8) << length;
  }
}

TEST_P(KernelTest, ManyBlocksShareOutABatchWhoseLastIsNotFull) {
  EXPECT_LT(transform(dense_problem(kind, {75, 100}, {1})).error, kSingleError);
  EXPECT_LT(transform(dense_problem(kind, {3, 256, 37}, {1})).error, kSingleError);
}

TEST_P(KernelTest, APlaneTakesOnePassWhereABlockHoldsIt) {
  const Problem plane = dense_problem(kind, {2, 128, 128}, {1, 2});
  const Problem channels_last = dense_problem(kind, {2, 14, 14, 40}, {1, 2});
  const auto expect = [](const Problem& problem, std::size_t shared_bytes, std::size_t wanted) {
    const DeviceProperties gpu{.architecture = 80, .shared_memory_per_block = shared_bytes};
    const auto [error, passes] = transform(problem, {.inverse = true}, gpu);
    EXPECT_LT(error, kSingleError);
    EXPECT_EQ(passes, wanted);
  };
  expect(plane, 227_KiB, 1);
  expect(plane, 48_KiB, 2);
  expect(channels_last, 99_KiB, 1);
  expect(dense_problem(kind, {6, 10, 12}, {0, 1, 2}), 99_KiB, 2);
}

TEST_P(KernelTest, FftsThatOnlyAlignARowWriteNothing) {
  Problem columns = dense_problem(kind, {3, 20, 35}, {1});
  columns.dimensions[1].output_stride = 40;
  columns.dimensions[0].output_stride = 800;
  EXPECT_LT(transform(columns).error, kSingleError);
  EXPECT_LT(transform(dense_problem(kind, {2, 150, 70}, {1, 2}), {}, {0, 0, 80, 32_KiB}).error,
            kSingleError);
}

TEST_P(KernelTest, AnyLayoutPaddingCroppingAndPrecisionMatchesTheDefinition) {
  for (int round = 0; round < 120; ++round) {
    Problem problem = random_problem();
    FftScaling scaling{.inverse = between(0, 1) == 1, .scale = 0.1};
    if (is_onesided(kind)) scaling.interior_scale = std::array{0.5, 1.0, 2.0}.at(between(0, 2));
    double tolerance = kSingleError;
    if (round % 4 == 1) {
      problem.input = problem.output = Precision::float64;
      tolerance = kDoubleError;
    }
    if (round % 8 == 2 || round % 16 == 3) problem.input = Precision::bfloat16;
    if (round % 8 == 3) {
      problem.output = Precision::float16;
      tolerance = 0.03;
    }
    EXPECT_LT(transform(problem, scaling).error, tolerance) << "round " << round;
  }
}

TEST_P(KernelTest, ALongLineMatchesTheDefinitionWithEverythingFused) {
  // Smooth, with a factor for Bluestein's algorithm in a block, and with one for three passes.
  const std::array lengths{4096,  5000,     8505,     12000,    16384,
                           22050, 6 * 1009, 37 * 135, 2 * 2503, 4099};
  for (int round = 0; round < 40; ++round) {
    const std::int64_t inner = std::array{1, 1, 2, 3, 8}.at(between(0, 4));
    Problem problem = dense_problem(kind, {between(1, 2), lengths.at(round % 10), inner}, {1});
    Dimension& row = problem.dimensions[1];
    FftScaling scaling{.inverse = between(0, 1) == 0, .scale = 0.01};
    if (is_onesided(kind)) scaling.interior_scale = std::array{0.5, 1.0, 2.0}.at(between(0, 2));
    problem.centered = !is_onesided(kind) && between(0, 3) == 0;
    if (!problem.centered && between(0, 3) == 0) row.input_size = between(1, row.input_size);
    if (!problem.centered && between(0, 3) == 0) row.output_size = between(1, row.output_size);
    if (between(0, 2) == 0) scatter(problem, &Dimension::input_size, &Dimension::input_stride);
    if (between(0, 2) == 0) scatter(problem, &Dimension::output_size, &Dimension::output_stride);
    if (round % 7 == 0) problem.input = Precision::float16;
    const bool is_double = round % 7 == 1;
    if (is_double) problem.input = problem.output = Precision::float64;
    const DeviceProperties gpu{.architecture = round % 3 == 0 ? 80 : 90,
                               .shared_memory_per_block = 40_KiB};
    EXPECT_LT(transform(problem, scaling, gpu).error,
              is_double ? 2 * kDoubleError : 2 * kSingleError)
        << "round " << round;
  }
}

TEST_P(KernelTest, AClusterTakesALongLineOrALargePlaneInOnePass) {
  Problem cropped = dense_problem(kind, {2, 256, 256}, {1, 2});
  cropped.dimensions[1].input_size = 150;
  cropped.dimensions[2].output_size = 77;
  Problem centered = dense_problem(kind, {256, 256}, {0, 1});
  centered.centered = !is_onesided(kind);
  for (const Problem& problem : {dense_problem(kind, {2, 65536}, {1}),
                                 dense_problem(kind, {256, 256}, {0, 1}), cropped, centered}) {
    const auto [error, passes] = transform(problem, {.inverse = true});
    EXPECT_LT(error, kSingleError);
    const bool is_plane = problem.dimensions.back().length == 256;
    EXPECT_EQ(passes, is_plane && kind == Kind::r2c ? 2 : 1);
  }
}

TEST_P(KernelTest, ALongLineMayBeOneOfSeveralDimensions) {
  for (const auto& sizes :
       {std::vector<std::int64_t>{6, 6000}, {6000, 6}, {3, 4099, 4}, {3001, 5}}) {
    const std::vector<int> axes = sizes.size() == 2 ? std::vector{0, 1} : std::vector{0, 1, 2};
    EXPECT_LT(transform(dense_problem(kind, sizes, axes), {}, emulator::gpu_with(40_KiB)).error,
              2 * kSingleError);
  }
}

TEST_P(KernelTest, ALineHasTheSameBitsAloneAndInAnyBatch) {
  for (const std::int64_t length : {12, 100, 127, 1024, 4608, 8192, 15015, 40000}) {
    std::vector<emulator::Exact> alone;
    for (const std::int64_t inner : {1, 3, 8, 33}) {
      if (length * inner > 200'000) continue;
      // The lines are side by side, and their strides are what the planner goes by.
      const Problem problem = dense_problem(kind, {length, inner}, {0});
      emulator::Array input(problem, problem.input, reads_real(kind), &Dimension::input_size,
                            &Dimension::input_stride);
      const emulator::Array output(problem, problem.output, writes_real(kind),
                                   &Dimension::output_size, &Dimension::output_stride);
      const std::int64_t width = reads_real(kind) ? 1 : 2;
      auto* const parts = static_cast<float*>(input.data());
      for (std::int64_t i = 0; i < problem.dimensions[0].input_size * inner * width; ++i) {
        const std::int64_t in_line = i / (inner * width) * width + i % width;
        parts[i] = std::sin(static_cast<float>(in_line * in_line % 1009));
      }
      const Program program = *plan_fft(problem, {.scale = 0.3}, emulator::gpu_with(227_KiB));
      const auto got = emulator::checked_run(program, input, output, 227_KiB);
      if (inner == 1) alone = got;
      for (std::int64_t i = 0; i < std::ssize(got); ++i)
        ASSERT_EQ(got[i], alone[i / inner]) << length << ' ' << inner;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(EveryKind, KernelTest, testing::ValuesIn(kKinds),
                         [](const auto& info) { return to_string(info.param); });

}  // namespace
}  // namespace keel
