#include "ops/passes/cosine.h"

#include "tests/support/emulated_rows.h"

namespace keel::emulator {
namespace {

double entry(const Cosine& cosine, std::int64_t k, std::int64_t j) {
  const auto edge = [&](std::int64_t i, double gain) {
    return i == 0 || (cosine.type == 1 && i == cosine.length - 1) ? gain : 1;
  };
  const std::int64_t quarters =
      (2 * j + (cosine.type % 2 == 0 ? 1 : 0)) * (2 * k + (cosine.type > 2 ? 1 : 0));
  const std::int64_t turn = 8 * cosine.half_period();
  return 2 * cosine.scale * edge(j, cosine.input_edge) * edge(k, cosine.output_edge) *
         std::cos(2 * std::numbers::pi * static_cast<double>(quarters % turn) /
                  static_cast<double>(turn));
}

TEST(CosineTest, EveryTypeIsItsMatrixWithPaddingAndCropping) {
  Dice dice;
  for (int round = 0; round < 160; ++round) {
    const Cosine cosine{1 + round % 4, dice.among({2, 3, 8, 15, 37, 38, 96}), 0.05, 0.7, 1.3};
    const std::int64_t rows = dice.between(1, 5);
    const std::int64_t taken = dice.flip() ? cosine.length : dice.between(1, cosine.length);
    const std::int64_t given = dice.flip() ? cosine.length : dice.between(1, cosine.length);
    Problem problem;
    problem.input = problem.output = dice.precision();
    problem.dimensions = {{0, rows, rows, taken + 1, given}, {0, taken, given, 1, 1}};
    cosine.pose(problem);
    const char* obstacle = nullptr;
    const Schedule schedule = Schedule::of(problem, 99_KiB, obstacle).value();
    Launch launch = cosine.launch();
    launch.schedule = &schedule;
    Array input = filled(rows_of(rows, taken, problem.input, true, 1), dice.random);

    const std::vector<Exact> values = input.elements();
    std::vector<Exact> wanted(rows * given);
    for (std::int64_t i = 0; i < rows * given; ++i) {
      for (std::int64_t j = 0; j < taken; ++j)
        wanted[i] += values[i / given * taken + j] * entry(cosine, i % given, j);
    }
    const auto got = checked_run(launch, input, rows_of(rows, given, problem.output, true), 99_KiB);
    EXPECT_TRUE(agree(got, wanted, problem.output)) << to_string(schedule.shapes.front());
  }
}

}  // namespace
}  // namespace keel::emulator
