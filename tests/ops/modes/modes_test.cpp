#include "ops/modes/planner.h"
#include "tests/support/emulated_rows.h"

namespace keel::emulator {
namespace {

TEST(ModesTest, TheModesAreTheFrequenciesAroundZeroInEitherDirection) {
  Dice dice;
  for (int round = 0; round < 120; ++round) {
    const bool inverse = round % 2 == 1;
    const std::int64_t length = dice.among({1, 2, 3, 8, 15, 37, 38, 96});
    const std::int64_t modes = dice.between(1, length);
    const std::int64_t rows = dice.between(1, 5);
    const std::int64_t taken = inverse ? modes : length;
    const std::int64_t given = inverse ? length : modes;
    const Precision precision = dice.among({Precision::float32, Precision::float64});
    const ModesProblem problem{precision,
                               {.inverse = inverse, .scale = 0.05},
                               {{0, rows, rows, taken + 1, given}, {length, taken, given, 1, 1}}};
    const Program program = *plan_modes(problem, gpu_with(99_KiB), /*force_kernels=*/true);
    Array input = filled(rows_of(rows, taken, precision, false, 1), dice.random);

    const std::vector<Exact> values = input.elements();
    std::vector<Exact> wanted(rows * given);
    for (std::int64_t i = 0; i < rows * given; ++i) {
      for (std::int64_t j = 0; j < taken; ++j) {
        const std::int64_t steps =
            inverse ? (j - modes / 2) * (i % given) : (modes / 2 - i % given) * j;
        const double turns = static_cast<double>(steps % length) / static_cast<double>(length);
        wanted[i] += values[i / given * taken + j] * std::polar(0.05, 2 * std::numbers::pi * turns);
      }
    }
    const auto got = checked_run(program, input, rows_of(rows, given, precision, false), 99_KiB);
    EXPECT_TRUE(agree(got, wanted, precision)) << to_string(program.key);
  }
}

}  // namespace
}  // namespace keel::emulator
