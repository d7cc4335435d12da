#include "ops/dst/planner.h"

#include "tests/support/emulated_rows.h"

namespace keel::emulator {
namespace {

/// Row k, column j of the DST that has `matrix` as its DCT.
double sine_entry(const DctMatrix& matrix, std::int64_t k, std::int64_t j) {
  const std::int64_t n = matrix.length;
  const bool is_type_2 = matrix.type == 2;
  const double input_edge = j == (is_type_2 ? 0 : n - 1) ? matrix.input_edge : 1;
  const double output_edge = k == (is_type_2 ? n - 1 : 0) ? matrix.output_edge : 1;
  const std::int64_t steps = is_type_2 ? (k + 1) * (2 * j + 1) : (2 * k + 1) * (j + 1);
  const double turns = static_cast<double>(steps % (4 * n)) / static_cast<double>(4 * n);
  return 2 * matrix.scale * input_edge * output_edge * std::sin(2 * std::numbers::pi * turns);
}

TEST(DstTest, BothTypesAreTheirMatricesWithPaddingAndCropping) {
  Dice dice;
  for (int round = 0; round < 120; ++round) {
    const DctMatrix matrix{2 + round % 2, dice.among({1, 2, 3, 8, 15, 37, 38, 96}), 0.05, 0.7, 1.3};
    const std::int64_t rows = dice.between(1, 5);
    const std::int64_t taken = dice.flip() ? matrix.length : dice.between(1, matrix.length);
    const std::int64_t given = dice.flip() ? matrix.length : dice.between(1, matrix.length);
    const Precision precision = dice.precision();
    const DctProblem problem{
        matrix, precision, precision, {{0, rows, rows, taken + 1, given}, {0, taken, given, 1, 1}}};
    const Program program = *plan_dst(problem, gpu_with(99_KiB));
    Array input = filled(rows_of(rows, taken, precision, true, 1), dice.random);

    const std::vector<Exact> values = input.elements();
    std::vector<Exact> wanted(rows * given);
    for (std::int64_t i = 0; i < rows * given; ++i) {
      for (std::int64_t j = 0; j < taken; ++j) {
        wanted[i] += values[i / given * taken + j] * sine_entry(matrix, i % given, j);
      }
    }
    const auto got = checked_run(program, input, rows_of(rows, given, precision, true), 99_KiB);
    EXPECT_TRUE(agree(got, wanted, precision)) << to_string(program.key);
  }
}

}  // namespace
}  // namespace keel::emulator
