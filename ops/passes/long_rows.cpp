#include "ops/passes/long_rows.h"

#include <algorithm>
#include <cmath>

#include "ops/passes/addressing.h"

namespace keel {
namespace {

/// In complex points. Several columns have to fit a block.
constexpr std::int64_t kLongestColumn = 2048;

/// The lengths of the two passes, as alike in points as they can be.
std::optional<std::array<int, 2>> factor(Kind kind, std::int64_t length) {
  if (!is_smooth(length)) return std::nullopt;
  // The real values' pass should get a factor of two, to take them in pairs.
  const std::int64_t points = is_one_sided(kind) && length % 2 == 0 ? length / 2 : length;
  if (points > kLongestColumn * kLongestColumn) return std::nullopt;
  auto shorter = static_cast<std::int64_t>(std::sqrt(points));
  while (points % shorter != 0) --shorter;
  if (points / shorter > kLongestColumn) return std::nullopt;
  const std::array lengths{static_cast<int>(shorter), static_cast<int>(length / shorter)};
  return reads_real(kind) ? std::array{lengths[1], lengths[0]} : lengths;
}

PassShape shape_of(const Problem& problem, std::array<int, 2> lengths, int half) {
  const bool has_reals = half == (writes_real(problem.kind) ? 1 : 0);
  const Precision working = working_precision(problem.input);
  PassShape shape{.kind = has_reals ? problem.kind : Kind::complex_to_complex,
                  .lengths = {lengths.at(half), 0},
                  .input = {working, Innermost::batch, false},
                  .output = {working, Innermost::first_axis, true},
                  .split = {lengths.at(1 - half), half == 0, is_one_sided(problem.kind)}};
  if (half == 0) {
    shape.input = {problem.input, Innermost::batch, false, problem.centered};
  } else {
    shape.output = {problem.output, Innermost::batch, false, problem.centered};
  }
  return shape;
}

}  // namespace

std::optional<Schedule> schedule_long_rows(const Problem& problem,
                                           std::span<const Dimension> dimensions) {
  const Dimension& row = dimensions.front();
  const auto lengths = factor(problem.kind, row.length);
  if (!lengths || row.input_stride != 1 || row.output_stride != 1) return std::nullopt;
  const PassShape first = shape_of(problem, *lengths, 0);
  const PassShape second = shape_of(problem, *lengths, 1);

  // The matrix between them has a row for each lane of the first, and a column for each of the
  // second.
  const std::int64_t rows = first.row_lanes();
  const std::int64_t columns = second.row_lanes();
  const bool needs_work = is_one_sided(problem.kind) || writes_real(problem.kind) ||
                          problem.centered || row.output_size < row.length ||
                          problem.output != working_precision(problem.output);
  const std::int64_t written = first.kind == Kind::real_to_half ? (*lengths)[0] / 2 + 1 : columns;
  const std::int64_t read = second.kind == Kind::half_to_real ? (*lengths)[1] / 2 + 1 : rows;
  std::vector<Dimension> seen_first{{(*lengths)[0], row.input_size, written, 1, 1},
                                    {0, rows, rows, 1, columns}};
  std::vector<Dimension> seen_second{{(*lengths)[1], read, row.output_size, columns, 1},
                                     {0, columns, columns, 1, 1}};
  std::vector<Dimension> batch(dimensions.begin() + 1, dimensions.end());
  std::ranges::stable_sort(batch, {}, output_spacing);
  std::int64_t work_values = rows * columns;
  for (const Dimension& each : batch) {
    const std::int64_t between = needs_work ? work_values : each.output_stride;
    seen_first.push_back({0, each.input_size, each.input_size, each.input_stride, between});
    seen_second.push_back({0, each.input_size, each.input_size, between, each.output_stride});
    work_values *= each.input_size;
  }

  const std::optional<Addressing> first_addressing = address(first, seen_first);
  const std::optional<Addressing> second_addressing = address(second, seen_second);
  if (!first_addressing || !second_addressing) return std::nullopt;
  const auto work_size = static_cast<std::size_t>(work_values * complex_size(first.precision()));
  return Schedule{.shapes = {first, second},
                  .routes = {{.addressing = *first_addressing, .writes_work = needs_work},
                             {.addressing = *second_addressing, .reads_work = needs_work}},
                  .work_size = needs_work ? work_size : 0,
                  .works_in_place = needs_work};
}

}  // namespace keel
