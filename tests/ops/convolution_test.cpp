#include "ops/passes/convolution.h"

#include <set>

#include "tests/support/emulated_rows.h"
#include "tests/support/problems.h"

namespace keel::emulator {
namespace {

std::vector<Exact> summed_directly(const Convolution& problem, const std::vector<Exact>& signal,
                                   const std::vector<Exact>& taps) {
  const std::int64_t filters = std::ssize(taps) / problem.taps;
  std::vector<Exact> results;
  for (std::int64_t row = 0; row < std::ssize(signal) / problem.samples; ++row) {
    for (std::int64_t t = problem.start; t < problem.start + problem.count; ++t) {
      Exact& sum = results.emplace_back();
      for (std::int64_t j = 0; j < problem.taps; ++j) {
        const std::int64_t at = problem.correlates ? t + j : t - j;
        if (at < 0 || at >= problem.samples) continue;
        const Exact tap = taps[row % filters * problem.taps + j];
        sum += signal[row * problem.samples + at] * (problem.correlates ? std::conj(tap) : tap);
      }
    }
  }
  return results;
}

ConvolutionSchedule schedule_on_h100(std::int64_t samples, std::int64_t taps,
                                     std::int64_t rows = 1) {
  const Convolution causal{
      .samples = samples, .taps = taps, .count = samples, .rows = {{0, rows, rows, samples, 0, 0}}};
  return ConvolutionSchedule::of(causal, 227_KiB).value();
}

TEST(ConvolutionTest, AnyRangeOfAnyLengthsMatchesTheSums) {
  constexpr std::size_t kSmallBlocks = 3_KiB;  // So that short filters come in parts.
  Dice dice;
  int in_parts = 0;
  for (int round = 0; round < 200; ++round) {
    const auto length = [&] { return dice.between(1, dice.among({10, 140, 700})); };
    const Precision precision = dice.precision();
    Convolution problem{
        dice.flip(), dice.flip(), precision, dice.flip() ? precision : working_precision(precision),
        precision,   length(),    length(),  0,
        length(),    {}};
    problem.start = dice.flip() ? 0 : dice.between(-problem.taps, problem.taps);
    const std::int64_t filters = dice.between(1, 2);
    problem.rows = {{0, filters, filters, problem.samples + 1, 0, problem.taps},
                    {0, 2, 2, filters * (problem.samples + 1), 0, 0}};
    const auto blocks = ConvolutionSchedule::of(problem, kSmallBlocks);
    if (!blocks) continue;
    in_parts += blocks->parts > 1 ? 1 : 0;

    const bool real = !problem.is_complex;
    Array signal =
        filled(rows_of(2 * filters, problem.samples, problem.input, real, 1), dice.random);
    Array taps = filled(rows_of(filters, problem.taps, problem.filter, real), dice.random);
    const std::int64_t results = 2 * filters * problem.count;
    const Precision output = blocks->schedule.shapes.back().output.precision;
    const Launch launch{.inverse = problem.correlates,
                        .schedule = &blocks->schedule,
                        .extras = {.factors = taps.data()}};
    std::vector<Exact> got =
        checked_run(launch, signal, rows_of(blocks->parts, results, output, real), kSmallBlocks);
    for (std::int64_t i = results; i < std::ssize(got); ++i) got[i % results] += got[i];
    got.resize(results);
    EXPECT_TRUE(agree(got, summed_directly(problem, signal.elements(), taps.elements()), output))
        << round;
  }
  EXPECT_GT(in_parts, 10);
}

TEST(ConvolutionTest, ACausalRowIsOneBlockOfItsOwnLength) {
  for (const int length : {256, 1024, 8192, 16384}) {
    const Schedule schedule = schedule_on_h100(length, length, 5).schedule;
    EXPECT_EQ(schedule.shapes.front(), schedule.shapes.back());
    EXPECT_EQ(schedule.shapes.back().lengths[0], length);
    EXPECT_EQ(schedule.routes.back().addressing.lanes, 5);
    EXPECT_EQ(schedule.work_size, 8 * length);
  }
}

TEST(ConvolutionTest, AShortKernelOnALongSignalGoesByShortBlocks) {
  const ConvolutionSchedule blocks = schedule_on_h100(10'000'000, 100);
  EXPECT_LE(blocks.schedule.shapes.back().lengths[0], 1024);
  EXPECT_EQ(blocks.parts, 1);
}

/// Those that a causal convolution compiles, of either sort.
void add_kernels(std::set<std::string>& names, Convolution causal) {
  causal.taps = std::min(causal.taps, causal.samples);
  causal.count = causal.samples;
  const char* obstacle = nullptr;
  const auto add = [&](const Schedule& schedule) {
    for (const PassShape& shape : schedule.shapes) names.insert(to_string(shape));
  };
  if (const auto blocks = ConvolutionSchedule::of(causal, 227_KiB)) return add(blocks->schedule);
  for (const Kind kind : {Kind::real_to_half, Kind::half_to_real}) {
    add(Schedule::of(dense_problem(kind, {plain_block_length(causal.samples, causal.taps)}, {0}),
                     227_KiB, obstacle)
            .value());
  }
}

TEST(ConvolutionTest, FiveHundredLengthsNeedAtMostADozenKernels) {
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
                            .rows = {}});
      }
      EXPECT_LE(names.size(), 12) << taps;
    }
  }
}

}  // namespace
}  // namespace keel::emulator
