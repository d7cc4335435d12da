#include "ops/bmm/planner.h"

#include <algorithm>
#include <limits>

#include "ops/jit/plain_kernel.h"
#include "runtime/errors.h"
#include "runtime/units.h"

namespace keel {
namespace {

constexpr std::int64_t kMaxGroup = 32;

std::int64_t tiles_of(std::int64_t size) {
  return static_cast<std::int64_t>(divide_up(size, BmmParams::kTile));
}

}  // namespace

std::string BmmKernelSpec::name() const {
  return concat("bmm_", is_complex ? "complex_" : "", to_string(precision));
}

Kernel BmmKernelSpec::build(Target /*target*/) const {
  const std::string value =
      is_complex ? concat("Complex<", to_string(precision), '>') : to_string(precision);
  return make_plain_kernel<Params>({.name = name(),
                                    .definitions = R"(#include "ops/bmm/kernel.cuh")",
                                    .entry = concat("BmmKernel<", value, '>'),
                                    .config = *this},
                                   [](const Params& params) { return params.blocks; });
}

std::int64_t accesses_per_product(const BmmProblem& problem) {
  const auto [rows, columns] = std::pair(problem.rows, problem.columns);
  return problem.depth * (rows * tiles_of(columns) + columns * tiles_of(rows)) + rows * columns;
}

Planned<Program> plan_bmm(const BmmProblem& problem) {
  constexpr std::int64_t kMaxInt = std::numeric_limits<int>::max();
  const std::int64_t group = std::min(problem.batch, kMaxGroup);
  const std::size_t threads =
      round_up(problem.batch, group) * tiles_of(problem.rows) * tiles_of(problem.columns);
  if (threads > kMaxInt || std::max({problem.rows, problem.depth, problem.columns}) > kMaxInt) {
    return Unsupported{"it is too large to index"};
  }
  const auto narrow = [](auto size) { return static_cast<unsigned>(size); };
  const BmmParams params{.left_data = nullptr,
                         .right_data = nullptr,
                         .output_data = nullptr,
                         .left = problem.left,
                         .right = problem.right,
                         .output = problem.output,
                         .batch = narrow(problem.batch),
                         .rows = narrow(problem.rows),
                         .depth = narrow(problem.depth),
                         .columns = narrow(problem.columns),
                         .group = Divisor(narrow(group)),
                         .column_tiles = Divisor(narrow(tiles_of(problem.columns))),
                         .row_tiles = Divisor(narrow(tiles_of(problem.rows))),
                         .blocks = narrow(divide_up(threads, BmmParams::kThreads))};
  Program program{.key = {Engine::keel, Kind::c2c, problem.values.precision},
                  .reason = "one pass takes all the small matrix products"};
  program.add(problem.values, params,
              {{&params.left_data, Buffer::input},
               {&params.right_data, operand_buffer(0)},
               {&params.output_data, Buffer::output}});
  return program;
}

}  // namespace keel
