#include "ops/fft/block_config.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "ops/fft/schedule.h"
#include "runtime/units.h"
#include "tests/support/block_limits.h"
#include "tests/support/problems.h"

namespace keel {
namespace {

std::vector<BlockConfig> blocks_of(const Problem& problem, std::size_t shared_bytes = 227_KiB) {
  std::vector<BlockConfig> blocks;
  if (const auto schedule = schedule_passes(problem, shared_bytes)) {
    for (const Pass& pass : schedule->passes) blocks.emplace_back(pass.shape, shared_bytes);
  }
  return blocks;
}

TEST(BlockConfigTest, WhateverIsScheduledFitsTheGpu) {
  std::mt19937 random(5);
  const auto up_to = [&](double max) {
    return std::lround(std::pow(max, std::uniform_real_distribution()(random)));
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
    for (const BlockConfig& block : blocks_of(problem, shared_bytes)) {
      expect_fits(block, shared_bytes);
      ++checked;
    }
  }
  EXPECT_GT(checked, 600);
}

TEST(BlockConfigTest, NeighbouringThreadsFollowWhatIsInnermostAtEachEnd) {
  Problem problem = dense_problem(Kind::c2c, {512, 768}, {0});
  problem.dimensions[0].output_stride = 1;
  problem.dimensions[1].output_stride = 512;
  const BlockConfig block = blocks_of(problem).at(0);
  EXPECT_EQ(block.stages.front().mapping, ThreadMapping::ffts);
  EXPECT_GE(block.ffts_per_block(), 8);
  EXPECT_EQ(block.stages.back().mapping, ThreadMapping::points);
}

TEST(BlockConfigTest, AShortPrimeRowIsCopiedSoThatThreadsShareItsSectors) {
  const BlockConfig block = blocks_of(dense_problem(Kind::c2c, {100, 13}, {1})).at(0);
  EXPECT_GE(block.stages.front().threads_per_line, 4);
  EXPECT_GE(block.stages.back().threads_per_line, 4);
}

TEST(BlockConfigTest, ConjugatePairsNeedNoStageOfTheirOwnWhereInstructionsCount) {
  for (const Kind kind : {Kind::r2c, Kind::c2r}) {
    for (const int length : {400, 1024, 4096, 32768}) {
      const BlockConfig block =
          blocks_of(dense_problem(kind, {length}, {0}, Precision::float16)).at(0);
      EXPECT_TRUE((kind == Kind::r2c ? block.stages.back() : block.stages.front()).mirrored);
      EXPECT_TRUE(std::ranges::none_of(block.stages, &Stage::is_pairwise)) << length;
    }
  }
}

TEST(BlockConfigTest, HalfAWarpWritesSixteenBanksAtAPowerOfTwo) {
  for (const int length : {256, 1024, 4096}) {
    const BlockConfig block = blocks_of(dense_problem(Kind::c2c, {length}, {0})).at(0);
    const Stage& stage = block.stages.front();
    std::set<unsigned> banks;
    for (unsigned thread = 0; thread < 16; ++thread) {
      const Position at = stage.position(thread);
      banks.insert(stage.shared_index(stage.out, at, stage.target(at.rank, 0)) % 16);
    }
    EXPECT_EQ(banks.size(), 16) << length;
  }
}

}  // namespace
}  // namespace keel
