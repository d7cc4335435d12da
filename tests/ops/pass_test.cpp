#include "ops/passes/pass.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "ops/passes/block_shape.h"
#include "ops/passes/schedule.h"
#include "runtime/units.h"
#include "tests/support/problems.h"

namespace keel {
namespace {

std::vector<Pass> passes_of(const Problem& problem, std::size_t shared_bytes = 227_KiB) {
  const char* obstacle = nullptr;
  std::vector<Pass> passes;
  if (const auto schedule = Schedule::of(problem, shared_bytes, obstacle)) {
    for (const PassShape& shape : schedule->shapes) passes.emplace_back(shape, shared_bytes);
  }
  return passes;
}

void expect_fits(const Pass& pass, std::size_t shared_bytes) {
  SCOPED_TRACE(to_string(pass.shape));
  ASSERT_FALSE(pass.steps.empty());
  EXPECT_LE(pass.shared_values * complex_size(pass.shape.precision()),
            share_of_each(shared_bytes, pass.resident_blocks));
  EXPECT_LE(pass.threads, 1024);
  EXPECT_LE(pass.threads * pass.resident_blocks, 1536);
  for (const Step& step : pass.steps) EXPECT_LE(step.threads(), pass.threads);
}

TEST(PassTest, WhateverIsScheduledFitsTheGpu) {
  std::mt19937 random(5);
  const auto up_to = [&](double most) {
    return std::lround(std::pow(most, std::uniform_real_distribution()(random)));
  };
  int checked = 0;
  for (int round = 0; round < 600; ++round) {
    const std::size_t shared_bytes = std::array{163_KiB, 99_KiB, 227_KiB}.at(round % 3);
    const std::int64_t inside = round % 4 == 0 ? 64 : 1;
    const Precision precision = round % 7 < 2 ? Precision::float64 : Precision::float32;
    const Kind kind = kKinds.at(round % 5);
    const Problem problem =
        round < 300 ? dense_problem(kind, {up_to(150) * up_to(250), inside}, {0}, precision)
                    : dense_problem(kind, {up_to(600), up_to(600), inside}, {0, 1}, precision);
    for (const Pass& pass : passes_of(problem, shared_bytes)) {
      expect_fits(pass, shared_bytes);
      ++checked;
    }
  }
  EXPECT_GT(checked, 600);
}

TEST(PassTest, ABlockThatAddsFramesHasRoomForItsSums) {
  for (const std::size_t shared_bytes : {99_KiB, 227_KiB}) {
    for (const int length : {2, 30, 37, 400, 2048, 4099, 8192, 12000, 16384, 24576}) {
      for (const int hop : {1, length / 4 + 1, length}) {
        for (const Kind kind : {Kind::half_to_real, Kind::complex_to_complex}) {
          const Access spectra{Precision::float32,
                               hop == 1 ? Innermost::batch : Innermost::first_axis};
          const PassShape shape{kind, {length, 0},     spectra,     {},
                                {},   Role::synthesis, Law::square, hop};
          if (shape.most_lanes(shared_bytes) > 0)
            expect_fits(Pass(shape, shared_bytes), shared_bytes);
        }
      }
    }
  }
}

TEST(PassTest, ARoundAddsSeveralFramesEvenIfTheyAreLong) {
  const auto lanes = [](int length, int hop) {
    return Pass({Kind::half_to_real, {length, 0}, {}, {}, {}, Role::synthesis, Law::square, hop},
                227_KiB)
        .lanes();
  };
  EXPECT_EQ(lanes(2048, 512), 4);
  EXPECT_EQ(lanes(4096, 1024), 2);
  EXPECT_EQ(lanes(4096, 4096), 1);
}

TEST(PassTest, NeighbouringThreadsFollowWhatIsInnermostAtEachEnd) {
  Problem problem = dense_problem(Kind::complex_to_complex, {512, 768}, {0});
  problem.dimensions[0].output_stride = 1;
  problem.dimensions[1].output_stride = 512;
  const Pass pass = passes_of(problem).at(0);
  EXPECT_EQ(pass.steps.front().order, Order::lanes);
  EXPECT_GE(pass.lanes(), 8);
  EXPECT_EQ(pass.steps.back().order, Order::points);
}

TEST(PassTest, AShortPrimeRowIsCopiedSoThatThreadsShareItsSectors) {
  const Pass pass = passes_of(dense_problem(Kind::complex_to_complex, {100, 13}, {1})).at(0);
  EXPECT_GE(pass.steps.front().slots, 4);
  EXPECT_GE(pass.steps.back().slots, 4);
}

TEST(PassTest, HalfAWarpWritesSixteenBanksAtAPowerOfTwo) {
  for (const int length : {256, 1024, 4096}) {
    const Pass pass = passes_of(dense_problem(Kind::complex_to_complex, {length}, {0})).at(0);
    const Step& step = pass.steps.front();
    std::set<unsigned> banks;
    for (unsigned thread = 0; thread < 16; ++thread) {
      const Position at = step.position(thread);
      banks.insert(step.shared_index(step.to, at, step.target(at.slot, 0)) % 16);
    }
    EXPECT_EQ(banks.size(), 16) << length;
  }
}

}  // namespace
}  // namespace keel
