#include "ops/dct/planner.h"

#include "tests/support/emulated_rows.h"

namespace keel::emulator {
namespace {

double entry(const DctMatrix& matrix, std::int64_t k, std::int64_t j) {
  const auto edge = [&](std::int64_t i, double gain) {
    return i == 0 || (matrix.type == 1 && i == matrix.length - 1) ? gain : 1;
  };
  const std::int64_t quarters =
      (2 * j + (matrix.type % 2 == 0 ? 1 : 0)) * (2 * k + (matrix.type > 2 ? 1 : 0));
  const std::int64_t turn = 8 * matrix.half_period();
  return 2 * matrix.scale * edge(j, matrix.input_edge) * edge(k, matrix.output_edge) *
         std::cos(2 * std::numbers::pi * static_cast<double>(quarters % turn) /
                  static_cast<double>(turn));
}

TEST(DctTest, EveryTypeIsItsMatrixWithPaddingAndCropping) {
  Dice dice;
  for (int round = 0; round < 160; ++round) {
    const DctMatrix matrix{1 + round % 4, dice.among({2, 3, 8, 15, 37, 38, 96}), 0.05, 0.7, 1.3};
    const std::int64_t rows = dice.between(1, 5);
    const std::int64_t taken = dice.flip() ? matrix.length : dice.between(1, matrix.length);
    const std::int64_t given = dice.flip() ? matrix.length : dice.between(1, matrix.length);
    const Precision precision = dice.precision();
    const DctProblem problem{
        matrix, precision, precision, {{0, rows, rows, taken + 1, given}, {0, taken, given, 1, 1}}};
    const Program program = *plan_dct(problem, gpu_with(99_KiB));
    Array input = filled(rows_of(rows, taken, problem.input, true, 1), dice.random);

    const std::vector<Exact> values = input.elements();
    std::vector<Exact> wanted(rows * given);
    for (std::int64_t i = 0; i < rows * given; ++i) {
      for (std::int64_t j = 0; j < taken; ++j)
        wanted[i] += values[i / given * taken + j] * entry(matrix, i % given, j);
    }
    const auto got =
        checked_run(program, input, rows_of(rows, given, problem.output, true), 99_KiB);
    EXPECT_TRUE(agree(got, wanted, problem.output)) << to_string(program.key);
  }
}

}  // namespace
}  // namespace keel::emulator
