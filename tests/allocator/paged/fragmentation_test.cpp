// What the paged strategy holds, and how often it calls the driver, under the patterns of programs.
#include <cmath>
#include <random>

#include "tests/support/allocator_test.h"

namespace keel {
namespace {

class FragmentationTest : public AllocatorTest, public testing::WithParamInterface<int> {
 protected:
  FragmentationTest() : AllocatorTest({1, {80_GiB, 2_MiB}}) {}

  std::size_t between(std::size_t low, std::size_t high) {
    return static_cast<std::size_t>(
        std::exp2(std::uniform_real_distribution(std::log2(low), std::log2(high))(random)));
  }
  void expect_held_within(double share, std::size_t and_also = 0) {
    const Statistics end = allocator.monitor().statistics();
    EXPECT_LE(end.reserved_bytes.peak(), share * end.requested_bytes.peak() + 64_MiB + and_also);
  }
  std::size_t calls_on_pages() const {
    return gpu.count(Call::create_page) + gpu.count(Call::map) + gpu.count(Call::unmap) +
           gpu.count(Call::release_page);
  }

  /// Forward, keeping each layer's activation, and backward, leaving each layer's gradient. As in a
  /// Python loop, the last step's batch and output live until this one's replace them.
  void train(const std::vector<std::size_t>& layers, double scale) {
    const auto sized = [&](std::size_t size) {
      return static_cast<std::size_t>(scale * static_cast<double>(size)) + 1;
    };
    replace(batch, sized(layers.front()));
    std::vector<Range> kept;
    for (const std::size_t size : layers) {
      const Range temporary = allocate(sized(3 * size));
      kept.push_back(allocate(sized(size)));
      free(temporary);
    }
    replace(output, sized(4 * layers.back()));
    for (std::size_t layer = layers.size(); layer-- > 0;) {
      const Range temporary = allocate(sized(2 * layers[layer]));
      replace(kept[layer], layers[layer] / 8);
      free(temporary);
    }
    for (const Range& gradient : kept) free(gradient);
  }
  std::vector<std::size_t> draw_layers() {
    std::vector<std::size_t> layers(60);
    for (std::size_t& size : layers) size = between(100_KiB, 400_MiB);
    return layers;
  }
  void replace(Range& block, std::size_t size) {
    const Range old = std::exchange(block, allocate(size));
    if (old.size > 0) free(old);
  }

  std::mt19937 random{static_cast<unsigned>(GetParam())};
  Range batch;
  Range output;
};

TEST_P(FragmentationTest, AStepThatRepeatsStopsCallingTheDriver) {
  const std::vector<std::size_t> layers = draw_layers();
  for (int step = 0; step < 5; ++step) train(layers, 1);
  const std::size_t calls = calls_on_pages();
  for (int step = 0; step < 25; ++step) train(layers, 1);
  EXPECT_EQ(calls_on_pages(), calls);
  expect_held_within(1.03, /*and_also=*/batch.size + output.size);
}

TEST_P(FragmentationTest, ThePlacesKeptForALoopAreGivenUpWhenMemoryIsShort) {
  const std::vector<std::size_t> layers = draw_layers();
  for (int step = 0; step < 5; ++step) train(layers, 1);
  free(batch);
  free(output);
  allocator.set_limit(reserved());
  allocate(reserved() - PagedHeaps::kKeptForSmallBlocks - 2_MiB);
  EXPECT_EQ(gpu.count(Call::wait), 0);
}

TEST_P(FragmentationTest, StepsOfVaryingShapeReserveLittleMoreThanTheirPeak) {
  const std::vector<std::size_t> layers = draw_layers();
  for (int step = 0; step < 30; ++step)
    train(layers, std::uniform_real_distribution(0.2, 1.0)(random));
  expect_held_within(1.03);
}

TEST_P(FragmentationTest, LongLivedBlocksBetweenTemporariesPinFewPages) {
  for (int i = 0; i < 400; ++i) {
    const Range before = allocate(between(20_MiB, 300_MiB));
    allocate(1_MiB + random() % 9_MiB);
    free(allocate(between(20_MiB, 300_MiB)));
    free(before);
  }
  expect_held_within(1.10);
}

TEST_P(FragmentationTest, CachesThatGrowEachStepFragmentLittle) {
  std::vector<Range> caches(1 + GetParam() * 6);
  const std::size_t token = between(16_KiB, 256_KiB);
  for (std::size_t length = 100; length < 300; ++length) {
    for (Range& cache : caches) replace(cache, length * token);
  }
  expect_held_within(1.10);
}

INSTANTIATE_TEST_SUITE_P(Seeds, FragmentationTest, testing::Range(0, 8));

}  // namespace
}  // namespace keel
