#include "ops/modes/planner.h"
#include "tests/support/emulated_rows.h"

namespace keel::emulator {
namespace {

/// The phase in turns of mode number `mode` at point number `point`, both over all the axes.
double turns_of(std::span<const Dimension> axes, bool inverse, std::int64_t mode,
                std::int64_t point) {
  double turns = 0;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    const std::int64_t modes = inverse ? axis->input_size : axis->output_size;
    const std::int64_t frequency = mode % modes - (axis == axes.rbegin() ? 0 : modes / 2);
    turns +=
        static_cast<double>(frequency * point % axis->length) / static_cast<double>(axis->length);
    mode /= modes;
    point /= axis->length;
  }
  return turns;
}

TEST(ModesTest, TheModesAreTheFrequenciesAroundZeroInEitherDirection) {
  constexpr double kScale = 0.05;
  Dice dice;
  for (int round = 0; round < 120; ++round) {
    const bool inverse = round % 2 == 1;
    const Precision precision = dice.among({Precision::float32, Precision::float64});
    std::vector<Dimension> dimensions;
    std::int64_t taken = 1;
    std::int64_t given = 1;
    for (std::int64_t axis = dice.between(1, 3); axis > 0 && taken * given < 2000; --axis) {
      const std::int64_t length = dice.among({1, 2, 3, 8, 15, 37, 38});
      const std::int64_t modes = dice.between(1, dimensions.empty() ? length / 2 + 1 : length);
      const auto [in, out] = inverse ? std::pair(modes, length) : std::pair(length, modes);
      dimensions.insert(dimensions.begin(), {length, in, out, taken, given});
      taken *= in;
      given *= out;
    }
    const std::vector<Dimension> axes = dimensions;
    const std::int64_t rows = dice.between(1, 3);
    dimensions.insert(dimensions.begin(), {0, rows, rows, taken + 1, given});
    const ModesProblem problem{precision, precision, {inverse, kScale}, dimensions};
    const Program program = *plan_modes(problem, gpu_with(99_KiB));
    Array input = filled(rows_of(rows, taken, precision, !inverse, 1), dice.random);

    const std::vector<Exact> values = input.elements();
    std::vector<Exact> wanted(rows * given);
    for (std::int64_t i = 0; i < rows * given; ++i) {
      for (std::int64_t j = 0; j < taken; ++j) {
        const double turns =
            inverse ? turns_of(axes, true, j, i % given) : -turns_of(axes, false, i % given, j);
        const Exact term =
            values[i / given * taken + j] * std::polar(kScale, 2 * std::numbers::pi * turns);
        // An interior bin stands for its conjugate too.
        const bool is_edge = 2 * (j % axes.back().input_size) % axes.back().length == 0;
        wanted[i] += inverse ? term.real() * (is_edge ? 1 : 2) : term;
      }
    }
    const auto got = checked_run(program, input, rows_of(rows, given, precision, inverse), 99_KiB);
    EXPECT_TRUE(agree(got, wanted, precision)) << to_string(program.key);
  }
}

}  // namespace
}  // namespace keel::emulator
