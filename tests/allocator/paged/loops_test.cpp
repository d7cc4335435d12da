// Loops of any shape, with blocks that last from one step into the next or grow at each.
#include <cmath>
#include <map>
#include <random>

#include "tests/support/allocator_test.h"

namespace keel {
namespace {

class LoopsTest : public AllocatorTest, public testing::WithParamInterface<int> {
 protected:
  /// Gives a variable a new block, or with size 0 none. Its old block is freed after that.
  struct Assignment {
    std::size_t variable = 0;
    std::size_t size = 0;
  };

  LoopsTest() : AllocatorTest({1, {80_GiB, 2_MiB}}) {}

  std::size_t between(std::size_t low, std::size_t high) {
    return static_cast<std::size_t>(
        std::exp2(std::uniform_real_distribution(std::log2(low), std::log2(high))(random)));
  }
  /// From a few assignments to some hundreds. Whichever variables are set at its end live on.
  std::vector<Assignment> draw_step() {
    std::vector<std::size_t> sizes(between(2, 40));
    for (std::size_t& size : sizes) size = between(2_MiB, 400_MiB);
    const std::size_t variables = between(3, 30);
    std::vector<Assignment> step(between(6, 400));
    for (Assignment& each : step) {
      each = {random() % variables, random() % 3 == 0 ? 0 : sizes[random() % sizes.size()]};
    }
    return step;
  }
  void assign(Assignment assignment, Stream stream) {
    const Range block = assignment.size > 0 ? allocate(assignment.size, stream) : Range();
    if (block.size > 0) launch(stream, block);
    const Range old = std::exchange(variables[assignment.variable], block);
    if (old.size > 0) free(old);
  }
  void run(const std::vector<Assignment>& step, int times) {
    for (int i = 0; i < times; ++i) {
      for (const Assignment& each : step) assign(each, compute);
      gpu.finish(compute);
    }
  }
  /// Half of the programs have a model, and so large pages.
  void load_model() {
    for (int i = 0; i < 10 * (GetParam() % 2); ++i) allocate(70_MiB);
  }
  std::size_t maps() { return allocator.monitor().statistics().totals.maps; }

  std::mt19937 random{static_cast<unsigned>(GetParam())};
  std::map<std::size_t, Range> variables;
};

TEST_P(LoopsTest, AnyStepThatRepeatsStopsMappingByTheFifth) {
  load_model();
  const std::vector<Assignment> step = draw_step();
  run(step, 5);
  const std::size_t before = maps();
  run(step, 20);
  EXPECT_EQ(maps(), before);
}

TEST_P(LoopsTest, ALoopIsPlannedAgainAfterAStrayAllocation) {
  load_model();
  const std::vector<Assignment> step = draw_step();
  run(step, 6);
  use_and_free(3_MiB, compute);
  run(step, 7);
  const std::size_t before = maps();
  run(step, 20);
  EXPECT_EQ(maps(), before);
}

/// The simulated GPU checks each block that a plan gives.
TEST_P(LoopsTest, PlansThatAreDisturbedMisuseNothingAndKeepNothing) {
  load_model();
  const std::size_t for_model = reserved();
  for (int loop = 0; loop < 3; ++loop) {
    const std::vector<Assignment> step = draw_step();
    for (int i = 0; i < 12; ++i) {
      for (const Assignment& each : step) {
        assign(each, compute);
        const std::size_t choice = random() % (12 * step.size());
        if (choice < 3) assign({100 + choice, between(2_MiB, 1_GiB)}, choice == 0 ? compute : copy);
        if (choice == 3) allocator.empty_cache();
        if (choice > 3 && choice < 20) gpu.finish(choice % 2 == 0 ? compute : copy);
      }
    }
  }
  for (const auto& [variable, block] : variables) {
    if (block.size > 0) free(block);
  }
  allocator.empty_cache();
  EXPECT_EQ(reserved(), for_model);
}

TEST_P(LoopsTest, ManyCachesThatGrowMapLittleMoreThanTheirPages) {
  load_model();
  const std::size_t count = between(24, 64);
  const std::size_t token = between(8_KiB, 128_KiB);
  for (std::size_t length = 1000; length < 1040; ++length) {
    for (std::size_t cache = 0; cache < count; ++cache) assign({cache, length * token}, compute);
    gpu.finish(compute);
  }
  EXPECT_LE(maps(), 2 * gpu.count(Call::create_page));
}

INSTANTIATE_TEST_SUITE_P(Seeds, LoopsTest, testing::Range(0, 150));

class LayersTest : public AllocatorTest {
 protected:
  LayersTest() : AllocatorTest({1, {80_GiB, 2_MiB}}) {}

  void serve(std::size_t size) {
    Range hidden = allocate(size);
    for (int layer = 0; layer < 12; ++layer) {
      const Range wide = allocate(4 * size);
      const Range activated = allocate(4 * size);
      free(wide);
      const Range next = allocate(size);
      free(activated);
      free(std::exchange(hidden, next));
    }
    free(hidden);
  }
};

TEST_F(LayersTest, OnceTheyAreKnownToEndNothingIsKeptForThem) {
  serve(20_MiB);
  serve(50_MiB);
  serve(500_MiB);
  EXPECT_LE(reserved(), 9 * 500_MiB * 103 / 100 + 64_MiB);
}

TEST_F(LayersTest, ATensorThatGrowsKeepsItsAliases) {
  Range cache = allocate(1_GiB);
  for (int step = 0; step < 200; ++step) free(std::exchange(cache, allocate(cache.size + 1_MiB)));
  EXPECT_LE(allocator.monitor().statistics().totals.maps, 200 * 4);
  EXPECT_LE(reserved(), 2 * cache.size * 11 / 10);
}

}  // namespace
}  // namespace keel
