#include <numeric>
#include <set>

#include "ops/roll/planner.h"
#include "tests/support/emulated_rows.h"

namespace keel::emulator {
namespace {

using Part = std::uint16_t;

/// Where the output's element number `index` is in the input.
std::int64_t source_of(const RollProblem& problem, std::int64_t index) {
  std::int64_t offset = 0;
  for (const auto& [size, shift, input_stride] : problem.dimensions) {
    offset += (index % size + size - shift) % size * input_stride;
    index /= size;
  }
  return offset;
}

TEST(RollTest, AnyShiftsOfAnyViewMoveEachElementToItsPlace) {
  Dice dice;
  std::set<std::string> kernels;
  for (int round = 0; round < 300; ++round) {
    RollProblem problem{dice.among({2, 4, 8, 16})};
    std::int64_t span = dice.among({1, 1, 1, 2});
    std::int64_t count = 1;
    for (std::int64_t rank = dice.between(1, 4); rank > 0; --rank) {
      const std::int64_t size = dice.among({1, 3, 4, 7, 16});
      const std::int64_t shift = dice.among({std::int64_t{0}, size / 2, dice.between(0, size - 1)});
      problem.dimensions.push_back({size, shift, dice.between(0, 9) == 0 ? 0 : span});
      span = span * size + dice.among({0, 0, 1, 2});
      count *= size;
    }
    if (dice.flip()) std::ranges::shuffle(problem.dimensions, dice.random);

    const std::int64_t parts = problem.element_bytes / std::int64_t{sizeof(Part)};
    const std::int64_t skipped = dice.among({0, 0, 1}) * parts;
    std::vector<Part> input(skipped + span * parts);
    std::iota(input.begin(), input.end(), 1);
    problem.input = reinterpret_cast<Address>(&input[skipped]);
    std::vector<Part> wanted;
    for (std::int64_t i = 0; i < count * parts; ++i) {
      wanted.push_back(input[skipped + source_of(problem, i / parts) * parts + i % parts]);
    }

    const Program program = *plan_roll(problem);
    kernels.insert(program.key.kernels[0].name());
    std::vector<Part> output(wanted.size());
    run(program, {&input[skipped], output.data()}, 227_KiB, ThreadOrder::falling);
    ASSERT_EQ(output, wanted) << round;
  }
  EXPECT_EQ(kernels.size(), 4);
}

TEST(RollTest, RowsThatMoveWholeGoByVectors) {
  const RollProblem planes{8, 256, {{65, 0, 1}, {128, 64, 65}, {9, 0, 65L * 128}}};
  EXPECT_EQ(plan_roll(planes)->key.kernels[0].name(), "roll_16_bytes");
}

TEST(RollTest, WhatItCannotIndexIsUnsupported) {
  EXPECT_FALSE(plan_roll({2, 0, {{1 << 16, 1, 1}, {1 << 15, 1, 1 << 16}}}));
  EXPECT_FALSE(plan_roll({2, 0, std::vector<RollProblem::Dimension>(6, {2, 1, 0})}));
  EXPECT_FALSE(plan_roll({16, 8, {{2, 1, 1}}}));
}

}  // namespace
}  // namespace keel::emulator
