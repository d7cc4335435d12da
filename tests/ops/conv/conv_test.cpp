#include "ops/conv/planner.h"

#include <set>

#include "tests/support/direct_convolution.h"
#include "tests/support/emulated_rows.h"
#include "tests/support/problems.h"

namespace keel::emulator {
namespace {

ConvProgram plan_on_h100(std::int64_t samples, std::int64_t taps, std::int64_t rows = 1) {
  const ConvProblem causal{
      .samples = samples, .taps = taps, .count = samples, .rows = {{0, rows, rows, samples, 0, 0}}};
  return *plan_conv(causal, 227_KiB);
}

TEST(ConvTest, AnyRangeOfAnyLengthsMatchesTheSums) {
  constexpr std::size_t kSmallBlocks = 3_KiB;  // So that short filters are partitioned.
  Dice dice;
  int partitioned = 0;
  int delayed = 0;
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
    const auto planned = plan_conv(problem, kSmallBlocks, /*force_kernels=*/round % 4 > 0);
    if (!planned) continue;
    partitioned += planned->partitions > 1 ? 1 : 0;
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
}

TEST(ConvTest, ALongCausalRowTakesEachOfItsWindowsOnce) {
  for (const int length : {32768, 65536}) {
    const ConvProgram planned = plan_on_h100(length, length, 600);
    const auto params = params_of<ConvParams>(planned.program);
    EXPECT_EQ(planned.partitions, 1);
    EXPECT_EQ(params.fft.batch.size, 600);
    EXPECT_EQ(params.steps * params.hop, length);
    EXPECT_GT(plan_on_h100(length, length, 5).partitions, 1) << "A few rows need more blocks.";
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
