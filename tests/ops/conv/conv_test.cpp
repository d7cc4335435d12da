#include "ops/conv/planner.h"

#include <set>

#include "ops/fft/cluster_kernel.h"
#include "tests/support/direct_convolution.h"
#include "tests/support/emulated_rows.h"
#include "tests/support/problems.h"

namespace keel::emulator {
namespace {

ConvProgram plan_on_h100(std::int64_t samples, std::int64_t taps, std::int64_t rows = 1) {
  const ConvProblem causal{
      .samples = samples, .taps = taps, .count = samples, .rows = {{0, rows, rows, samples, 0, 0}}};
  return *plan_conv(causal, target_for(gpu_with(227_KiB)));
}

TEST(ConvTest, AnyRangeOfAnyLengthsMatchesTheSums) {
  constexpr std::size_t kSmallBlocks = 3_KiB;  // So that short filters are partitioned.
  Dice dice;
  int partitioned = 0;
  int delayed = 0;
  int in_passes = 0;
  for (int round = 0; round < 1000; ++round) {
    const auto length = [&] { return dice.between(1, dice.among({10, 140, 700, 700})); };
    const Precision precision = dice.precision();
    ConvProblem problem{
        dice.flip(), dice.flip(), precision, dice.flip() ? precision : working_precision(precision),
        precision,   length(),    length(),  0,
        length(),    {}};
    problem.start = dice.flip() ? 0 : dice.between(-problem.taps, problem.taps);
    const std::int64_t filters = dice.between(1, 2);
    problem.rows = {{0, filters, filters, problem.samples + 1, 0, problem.taps},
                    {0, 2, 2, filters * (problem.samples + 1), 0, 0}};
    const auto planned = plan_conv(problem, kSmallBlocks);
    if (!planned) continue;
    partitioned += planned->partitions > 1 ? 1 : 0;
    in_passes += planned->program.launches.size() > 2 ? 1 : 0;
    delayed += params_of<ConvParams>(planned->program).steps > 0 ? 1 : 0;

    const bool real = !problem.is_complex;
    Array signal =
        filled(rows_of(2 * filters, problem.samples, problem.input, real, 1), dice.random);
    Array taps = filled(rows_of(filters, problem.taps, problem.filter, real), dice.random);
    const std::int64_t results = 2 * filters * problem.count;
    const Precision output = planned->partitions > 1 ? working_precision(precision) : precision;
    std::vector<Exact> got =
        checked_run(planned->program, signal, rows_of(planned->partitions, results, output, real),
                    kSmallBlocks, {taps.data()});
    for (std::int64_t i = results; i < std::ssize(got); ++i) got[i % results] += got[i];
    got.resize(results);
    EXPECT_TRUE(agree(got, summed_directly(problem, signal.elements(), taps.elements()), output))
        << round;
  }
  EXPECT_GT(partitioned, 10);
  EXPECT_GT(delayed, 10);
  EXPECT_GT(in_passes, 10);
}

/// The whole convolution of one row, by the FFT's definition.
std::vector<Exact> by_transforms(std::vector<Exact> signal, std::vector<Exact> taps) {
  const auto whole = std::ssize(signal) + std::ssize(taps) - 1;
  const auto length = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(whole));
  const auto transformed = [&](const std::vector<Exact>& values, bool inverse) {
    return exact_along(values, {length, std::ssize(values), length}, 1, inverse, false, 1, 1);
  };
  signal = transformed(signal, false);
  taps = transformed(taps, false);
  for (std::int64_t k = 0; k < length; ++k) signal[k] *= taps[k] / static_cast<double>(length);
  return transformed(signal, true);
}

TEST(ConvTest, AClusterHoldsASegmentThatNoBlockDoes) {
  const Target hopper = target_for(gpu_with(227_KiB));
  for (const auto& [precision, is_complex, length] : {std::tuple(Precision::float32, false, 32000),
                                                      {Precision::float16, false, 30001},
                                                      {Precision::float32, true, 16384},
                                                      {Precision::float64, false, 16384}}) {
    const ConvProblem full{
        is_complex, false,  precision, precision,     working_precision(precision),
        length,     length, 0,         2 * length - 1};
    const Program program = plan_conv(full, hopper)->program;
    EXPECT_EQ(program.key.kernels.back().name().find("convolution_cluster"), 0) << length;
    EXPECT_EQ(program.launches.size(), 2);

    std::mt19937 random(length);
    Array signal = filled(rows_of(1, length, precision, !is_complex), random);
    Array taps = filled(rows_of(1, length, precision, !is_complex), random);
    std::vector<Exact> wanted = by_transforms(signal.elements(), taps.elements());
    wanted.resize(full.count);
    const Array output = rows_of(1, full.count, full.output, !is_complex);
    EXPECT_TRUE(
        agree(checked_run(program, signal, output, 227_KiB, {taps.data()}), wanted, full.output));
  }
}

TEST(ConvTest, AClusterTakesACorrelationInSeveralSegments) {
  const ConvProblem lags{
      .correlates = true, .samples = 150'000, .taps = 40'000, .start = -100, .count = 170'000};
  const Program program = plan_conv(lags, target_for(gpu_with(227_KiB)))->program;
  ASSERT_NE(program.by_passes, nullptr);
  ASSERT_GT(params_of<ConvParams>(program).segments.value(), 1);

  std::mt19937 random(1);
  Array signal = filled(rows_of(1, lags.samples, lags.input, true), random);
  Array taps = filled(rows_of(1, lags.taps, lags.filter, true), random);
  std::vector<Exact> reversed = taps.elements();
  std::ranges::reverse(reversed);
  std::vector<Exact> wanted = by_transforms(signal.elements(), reversed);
  wanted.erase(wanted.begin(), wanted.begin() + lags.taps - 1 + lags.start);
  wanted.resize(lags.count);
  const Array output = rows_of(1, lags.count, lags.output, true);
  EXPECT_TRUE(
      agree(checked_run(program, signal, output, 227_KiB, {taps.data()}), wanted, lags.output));
}

TEST(ConvTest, ALongCausalRowTakesEachOfItsWindowsOnce) {
  for (const int length : {32768, 49152}) {
    const ConvProgram planned = plan_on_h100(length, length, 600);
    const auto params = params_of<ConvParams>(planned.program);
    EXPECT_EQ(planned.partitions, 1);
    EXPECT_EQ(params.fft.batch.size, 600);
    EXPECT_EQ(params.steps * params.hop, length);
  }
}

TEST(ConvTest, AFilterThatABlockHoldsNeedsNoWorkspaceButItsSpectrum) {
  for (const int taps : {13'000, 16'384, 20'000}) {
    EXPECT_EQ(plan_on_h100(1 << 24, taps, 8).program.general().workspace_size, 8 * 16384) << taps;
  }
}

TEST(ConvTest, TheBatchDoesNotChangeTheKernels) {
  for (std::int64_t length = 100; length < 2'000'000; length += length / 3) {
    EXPECT_EQ(plan_on_h100(length, length, 1).program.key,
              plan_on_h100(length, length, 600).program.key)
        << length;
  }
}

TEST(ConvTest, ACausalRowIsOneSegmentOfItsOwnLength) {
  for (const int length : {256, 1024, 8192, 16384}) {
    const Program program = plan_on_h100(length, length, 5).program;
    EXPECT_EQ(program.key.kernels.front(), program.key.kernels.back());
    EXPECT_EQ(program.key.lengths.front(), length);
    EXPECT_EQ(params_of<ConvParams>(program).fft.batch.size, 5);
    EXPECT_EQ(program.workspace_size, 8 * length);
  }
}

TEST(ConvTest, AShortKernelOnALongSignalGoesByShortSegments) {
  const ConvProgram planned = plan_on_h100(10'000'000, 100);
  EXPECT_LE(planned.program.key.lengths.front(), 1024);
  EXPECT_EQ(planned.partitions, 1);
}

/// Adds the kernels that a causal convolution compiles, fused or not.
void add_kernels(std::set<std::string>& names, ConvProblem causal) {
  causal.taps = std::min(causal.taps, causal.samples);
  causal.count = causal.samples;
  const auto add = [&](const Program& program) {
    for (const KernelSpec& kernel : program.key.kernels) names.insert(kernel.name());
  };
  if (const auto planned = plan_conv(causal, 227_KiB)) return add(planned->program);
  for (const Kind kind : {Kind::r2c, Kind::c2r}) {
    const std::int64_t length = unfused_fft_length(causal.samples, causal.taps);
    add(*plan_fft(dense_problem(kind, {length}, {0}), {}, gpu_with(227_KiB)));
  }
}

TEST(ConvTest, FiveHundredLengthsNeedAtMostADozenKernels) {
  for (const Precision precision : {Precision::float32, Precision::bfloat16}) {
    for (const auto& [taps, step] : {std::pair(129, 79),
                                     {40'000, 79},
                                     {129, 2880},
                                     {48'000, 2880},
                                     {96'000, 2880},
                                     {144'000, 2880}}) {
      std::set<std::string> names;
      for (int clip = 1; clip <= 500; ++clip) {
        add_kernels(names, {.input = precision,
                            .output = precision,
                            .samples = (step > 79 ? 48'000 : 0) + clip * step,
                            .taps = taps,
                            .rows = {{0, 600, 600, 0, 0, 0}}});
      }
      EXPECT_LE(names.size(), 12) << taps;
    }
  }
}

}  // namespace
}  // namespace keel::emulator
