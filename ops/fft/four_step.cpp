#include "ops/fft/four_step.h"

#include <algorithm>
#include <cmath>

#include "ops/fft/addressing.h"

namespace keel {
namespace {

/// In complex points. Several columns have to fit a block.
constexpr std::int64_t kMaxColumnLength = 2048;

/// The lengths of the two passes, as alike in points as they can be.
std::optional<std::array<int, 2>> factor(Kind kind, std::int64_t length) {
  if (!is_smooth(length)) return std::nullopt;
  // The real values' pass should get a factor of two, to take them in pairs.
  const std::int64_t points = is_onesided(kind) && length % 2 == 0 ? length / 2 : length;
  if (points > kMaxColumnLength * kMaxColumnLength) return std::nullopt;
  auto shorter = static_cast<std::int64_t>(std::sqrt(points));
  while (points % shorter != 0) --shorter;
  if (points / shorter > kMaxColumnLength) return std::nullopt;
  const std::array lengths{static_cast<int>(shorter), static_cast<int>(length / shorter)};
  return reads_real(kind) ? std::array{lengths[1], lengths[0]} : lengths;
}

PassShape shape_of(const Problem& problem, std::array<int, 2> lengths, int pass) {
  const bool has_reals = pass == (writes_real(problem.kind) ? 1 : 0);
  const Precision working = working_precision(problem.input);
  PassShape shape{.kind = has_reals ? problem.kind : Kind::c2c,
                  .lengths = {lengths.at(pass), 0},
                  .input = {working, Innermost::batch, false},
                  .output = {working, Innermost::first_axis, true},
                  .four_step = {lengths.at(1 - pass), pass == 0, is_onesided(problem.kind)}};
  if (pass == 0) {
    shape.input = {problem.input, Innermost::batch, false, problem.centered};
  } else {
    shape.output = {problem.output, Innermost::batch, false, problem.centered};
  }
  return shape;
}

}  // namespace

std::optional<Schedule> schedule_four_step(const Problem& problem,
                                           std::span<const Dimension> dimensions) {
  const Dimension& row = dimensions.front();
  const auto lengths = factor(problem.kind, row.length);
  if (!lengths || row.input_stride != 1 || row.output_stride != 1) return std::nullopt;
  const PassShape first = shape_of(problem, *lengths, 0);
  const PassShape second = shape_of(problem, *lengths, 1);

  // The matrix between them has a row for each FFT of the first, and a column for each of the
  // second.
  const std::int64_t rows = first.four_step_columns();
  const std::int64_t columns = second.four_step_columns();
  const bool needs_workspace = is_onesided(problem.kind) || writes_real(problem.kind) ||
                               problem.centered || row.output_size < row.length ||
                               problem.output != working_precision(problem.output);
  const std::int64_t written = first.kind == Kind::r2c ? (*lengths)[0] / 2 + 1 : columns;
  const std::int64_t read = second.kind == Kind::c2r ? (*lengths)[1] / 2 + 1 : rows;
  std::vector<Dimension> seen_first{{(*lengths)[0], row.input_size, written, 1, 1},
                                    {0, rows, rows, 1, columns}};
  std::vector<Dimension> seen_second{{(*lengths)[1], read, row.output_size, columns, 1},
                                     {0, columns, columns, 1, 1}};
  std::vector<Dimension> batch(dimensions.begin() + 1, dimensions.end());
  std::ranges::stable_sort(batch, {}, output_spacing);
  std::int64_t workspace_values = rows * columns;
  for (const Dimension& each : batch) {
    const std::int64_t between = needs_workspace ? workspace_values : each.output_stride;
    seen_first.push_back({0, each.input_size, each.input_size, each.input_stride, between});
    seen_second.push_back({0, each.input_size, each.input_size, between, each.output_stride});
    workspace_values *= each.input_size;
  }

  const std::optional<FftParams> first_params = make_params(first, seen_first);
  const std::optional<FftParams> second_params = make_params(second, seen_second);
  if (!first_params || !second_params) return std::nullopt;
  const auto workspace_size =
      static_cast<std::size_t>(workspace_values * complex_size(first.precision()));
  const Buffer between = needs_workspace ? Buffer::workspace : Buffer::output;
  return Schedule{.passes = {{first, *first_params, Buffer::input, between},
                             {second, *second_params, between, Buffer::output}},
                  .workspace_size = needs_workspace ? workspace_size : 0,
                  .works_in_place = needs_workspace};
}

}  // namespace keel
