#include <set>

#include "ops/fft/cost_model.h"
#include "ops/toeplitz/planner.h"
#include "tests/support/direct_convolution.h"
#include "tests/support/emulated_rows.h"
#include "tests/support/host_16_bit_floats.h"

namespace keel::emulator {
namespace {

constexpr DeviceProperties kGpu{.architecture = 90, .shared_memory_per_block = 227_KiB};

/// Rows that start `offset` values into their memory, which ends with the last. The rest is NaN.
template <typename Value>
struct Rows {
  Rows(std::int64_t count, std::int64_t size, std::int64_t gap = 0, std::int64_t offset = 0)
      : size(size),
        pitch(size + gap),
        offset(offset),
        count(count),
        memory(offset + count * pitch - gap, Value(std::nanf(""))) {}

  Value& at(std::int64_t i) { return memory.at(offset + i / size * pitch + i % size); }
  void fill(std::mt19937& random) {
    std::normal_distribution<float> normal;
    for (std::int64_t i = 0; i < count * size; ++i) at(i) = Value(normal(random));
  }
  std::vector<Exact> elements() {
    std::vector<Exact> all;
    for (std::int64_t i = 0; i < count * size; ++i) all.emplace_back(static_cast<float>(at(i)));
    return all;
  }

  std::int64_t size;
  std::int64_t pitch;
  std::int64_t offset;
  std::int64_t count;
  std::vector<Value> memory;
};

ConvProblem causal(std::int64_t samples, std::int64_t taps) {
  constexpr Precision kBrain = Precision::bfloat16;
  return {false, false, kBrain, kBrain, kBrain, samples, taps, 0, samples, {}};
}

/// Each result must be the exact sum, rounded once, but for the error of float32.
template <typename Element, typename Tap>
void expect_random_problems_match(Precision element, Precision tap, double roundoff) {
  Dice dice;
  std::set<std::tuple<bool, bool>> kinds;
  for (int round = 0; round < 160; ++round) {
    const std::int64_t unit = dice.among({1, 8});
    const auto length = [&](int max) { return unit * dice.between(1, max / unit); };
    ConvProblem problem{false, dice.flip(), element, tap, element};
    problem.samples = round % 4 == 0 ? 1024 + length(400) : length(dice.among({16, 200}));
    problem.taps = dice.between(1, dice.among({3, 40, 130}));
    problem.start = dice.flip() ? 0 : dice.between(-2 * problem.taps, 2 * problem.taps);
    problem.count = dice.flip() ? problem.samples : length(static_cast<int>(problem.samples) + 96);
    const std::int64_t filters = dice.between(1, 2);
    const std::int64_t sharing = problem.samples < 100 ? dice.between(1, 40) : 3;

    Rows<Element> signal(filters * sharing, problem.samples, dice.among({0, 0, 1, 8}),
                         dice.among({0, 0, 0, 3}));
    Rows<Tap> taps(filters, problem.taps, 1, 1);
    Rows<Element> results(filters * sharing, problem.count, 0, dice.among({0, 0, 0, 1}));
    signal.fill(dice.random);
    taps.fill(dice.random);
    problem.rows = {{0, filters, filters, signal.pitch, 0, taps.pitch},
                    {0, sharing, sharing, filters * signal.pitch, 0, 0}};
    const Program program = *plan_toeplitz(problem, kGpu);
    const auto params = params_of<ToeplitzParams>(program);
    kinds.emplace(params.segments.value() > 1, params.input_has_whole_vectors);
    run(program, {&signal.at(0), &results.at(0), nullptr, {&taps.at(0)}}, 227_KiB,
        dice.among({ThreadOrder::rising, ThreadOrder::falling}));

    const std::vector<Exact> got = results.elements();
    const std::vector<Exact> wanted = summed_directly(problem, signal.elements(), taps.elements());
    for (std::size_t i = 0; i < got.size(); ++i) {
      ASSERT_NEAR(got[i].real(), wanted[i].real(),
                  roundoff * std::abs(wanted[i]) + 3e-5 * std::sqrt(problem.taps))
          << "round " << round << ", result " << i;
    }
  }
  EXPECT_EQ(kinds.size(), 4);
}

TEST(ToeplitzTest, AnyRangeOfFloat16MatchesTheSums) {
  expect_random_problems_match<float16, float16>(Precision::float16, Precision::float16, 0x1p-11);
}

TEST(ToeplitzTest, AnyRangeOfBfloat16MatchesTheSums) {
  expect_random_problems_match<bfloat16, bfloat16>(Precision::bfloat16, Precision::bfloat16,
                                                   0x1p-8);
}

TEST(ToeplitzTest, Float32TapsAreNotRoundedToTheSignalsPrecision) {
  expect_random_problems_match<bfloat16, float>(Precision::bfloat16, Precision::float32, 0x1p-8);
}

TEST(ToeplitzTest, TheLongestFiltersDelayARowByTheirLastTap) {
  for (const auto& [samples, size] : {std::pair(1024, 1024), {1100, 512}}) {
    Dice dice;
    Rows<bfloat16> signal(1, samples);
    Rows<bfloat16> results(1, samples);
    std::vector<float> taps(size);
    taps.back() = 1;
    signal.fill(dice.random);
    ConvProblem problem = causal(samples, size);
    problem.filter = Precision::float32;
    problem.start = size - 1;
    const Program program = *plan_toeplitz(problem, kGpu);
    run(program, {&signal.at(0), &results.at(0), nullptr, {taps.data()}}, 227_KiB,
        ThreadOrder::rising);
    EXPECT_EQ(results.elements(), signal.elements());
  }
}

TEST(ToeplitzTest, AnSmHoldsAllTheBlocksThatTheLongestRowsAreCompiledFor) {
  for (const Precision tap : {Precision::bfloat16, Precision::float32}) {
    ConvProblem problem = causal(1024, 1024);
    problem.filter = tap;
    const Kernel kernel = plan_toeplitz(problem, kGpu)->key.kernels[0].build(227_KiB);
    EXPECT_LE(kernel.shared_bytes, shared_bytes_per_block(227_KiB, kernel.blocks_per_sm));
  }
}

TEST(ToeplitzTest, ItYieldsToFftsUnlessItsBlocksAreManyFullAndAligned) {
  const auto is_chosen = [](std::int64_t batch, std::int64_t filters, std::int64_t length,
                            const DeviceProperties& gpu = kGpu) {
    ConvProblem problem = causal(length, length);
    problem.rows = {{0, filters, filters, length, 0, length},
                    {0, batch, batch, filters * length, 0, 0}};
    const double ffts = plan_conv(problem, gpu.shared_memory_per_block)->nanoseconds_per_row;
    return static_cast<bool>(plan_toeplitz(problem, gpu, ffts));
  };
  for (const std::int64_t length : {256, 512, 1024}) {
    EXPECT_TRUE(is_chosen(64, 500, length));
    EXPECT_FALSE(is_chosen(4, 8000, length));
    EXPECT_FALSE(is_chosen(64, 4, length));
    EXPECT_FALSE(is_chosen(64, 500, length - 1));
    EXPECT_FALSE(
        is_chosen(64, 500, length, {.architecture = 89, .shared_memory_per_block = 99_KiB}));
  }
}

TEST(ToeplitzTest, OneCompilationServesEveryLength) {
  const auto source = [](std::int64_t samples, std::int64_t taps) {
    return plan_toeplitz(causal(samples, taps), kGpu)->key.kernels[0].build(227_KiB).source.text;
  };
  EXPECT_EQ(source(7, 7), source(1024, 1024));
  EXPECT_EQ(source(7, 7), source(1'000'000, 100));
}

TEST(ToeplitzTest, WhatTensorCoresCannotDoExactlyIsRefused) {
  const auto is_planned = [](const auto& change) {
    ConvProblem problem = causal(1024, 1024);
    DeviceProperties gpu = kGpu;
    change(problem, gpu);
    return static_cast<bool>(plan_toeplitz(problem, gpu));
  };
  EXPECT_TRUE(is_planned([](auto&, auto& gpu) { gpu.shared_memory_per_block = 99_KiB; }));
  EXPECT_FALSE(is_planned([](auto&, auto& gpu) { gpu.shared_memory_per_block = 64_KiB; }));
  EXPECT_FALSE(is_planned([](auto&, auto& gpu) { gpu.architecture = 75; }));
  EXPECT_FALSE(is_planned([](auto& problem, auto&) { problem.is_complex = true; }));
  EXPECT_FALSE(is_planned([](auto& problem, auto&) { problem.output = Precision::float32; }));
  EXPECT_FALSE(is_planned([](auto& problem, auto&) { problem = causal(1025, 513); }));
  EXPECT_FALSE(is_planned([](auto& problem, auto&) { problem = causal(1LL << 31, 5); }));
  EXPECT_FALSE(is_planned([](auto& problem, auto&) {
    problem.input = problem.output = Precision::float16;
    problem.filter = Precision::float32;
  }));
}

}  // namespace
}  // namespace keel::emulator
