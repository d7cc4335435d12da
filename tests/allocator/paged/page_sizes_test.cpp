// When blocks get large pages, and how memory passes between the sizes.
#include <random>

#include "tests/support/allocator_test.h"
#include "tests/support/sleeper.h"

namespace keel {
namespace {

class PageSizesTest : public AllocatorTest {
 protected:
  static constexpr std::size_t kLargePage = 4 * kPage;

  PageSizesTest() : AllocatorTest({1, {80_GiB, 2_MiB}}) {}

  std::size_t page_size_of(Range block) {
    const Backing backing = allocator.backing(block.start).value();
    return backing.addresses.size / backing.pages.size();
  }
  std::vector<Range> load(std::size_t count, std::size_t size) {
    std::vector<Range> weights(count);
    for (Range& block : weights) block = allocate(size);
    return weights;
  }
  /// For a block that needs new pages, after others have come and gone.
  std::size_t page_size_in_training(Stream stream) {
    use_and_free(300_MiB, stream);
    const Range block = allocate(reserved(), stream);
    const std::size_t size = page_size_of(block);
    free(block);
    return size;
  }
};

TEST_F(PageSizesTest, AModelLoadsOnLargePages) {
  load(100, 90_MiB);
  EXPECT_LE(gpu.count(Call::create_page), 9000_MiB / kLargePage + 12);
  EXPECT_LE(reserved(), 9000_MiB + kLargePage + kPage);
}

TEST_F(PageSizesTest, ALittleMemoryTakesNoLargePage) {
  load(20, 5_MiB);
  EXPECT_EQ(reserved(), 7 * kPage);
}

TEST_F(PageSizesTest, ALargeModelTrainsOnLargePages) {
  load(10, 90_MiB);
  EXPECT_EQ(page_size_in_training(compute), kLargePage);
}

TEST_F(PageSizesTest, ASmallModelTrainsOnMediumPagesUnlessItKeepsEmptyingTheCache) {
  load(10, 5_MiB);
  for (const std::size_t expected : {kPage, kPage, kLargePage}) {
    EXPECT_EQ(page_size_in_training(compute), expected);
    allocator.empty_cache();
  }
}

TEST_F(PageSizesTest, AStreamThatNeedsLittleAndAGraphGetMediumPages) {
  load(10, 90_MiB);
  EXPECT_EQ(page_size_of(allocate(5_MiB, copy)), kPage);
  EXPECT_EQ(page_size_of(in_pool({0, 1}, [&] { return allocate(500_MiB); })), kPage);
}

TEST_F(PageSizesTest, SeveralStreamsGetLargePagesOnlyInMuchMemory) {
  load(10, 90_MiB);
  EXPECT_EQ(page_size_in_training(copy), kPage);
  load(100, 90_MiB);
  EXPECT_EQ(page_size_in_training(copy), kLargePage);
}

TEST_F(PageSizesTest, ShortBlocksThatLastPinNoLargePageEach) {
  load(10, 90_MiB);
  for (const bool is_warm : {false, true}) {
    if (is_warm) use_and_free(25_GiB, compute);
    std::vector<Range> temporaries;
    for (int i = 0; i < 200; ++i) {
      temporaries.push_back(allocate(100_MiB));
      allocate(2_MiB);
    }
    for (const Range& block : temporaries) free(block);
    allocator.empty_cache();
    EXPECT_LE(reserved(), allocator.monitor().statistics().allocated_bytes.current() * 3 / 2);
  }
}

TEST_F(PageSizesTest, ALowLimitOrAShortageRulesThemOut) {
  allocator.set_limit(4_GiB);
  EXPECT_EQ(page_size_of(load(10, 90_MiB).back()), kPage);
  allocator.set_limit(20_GiB);
  EXPECT_EQ(page_size_of(load(10, 90_MiB).back()), kLargePage);
  EXPECT_THROW(allocate(19_GiB), OutOfMemory);
  EXPECT_EQ(page_size_of(allocate(1_GiB)), kPage);
}

TEST_F(PageSizesTest, IdlePagesOfTheOtherSizeMakeWayOnceTheirWorkHasFinished) {
  load(10, 90_MiB);
  const Range old = use_and_free(1_GiB, compute);
  const Range first = allocate(1100_MiB, copy);
  EXPECT_TRUE(gpu.is_mapped(old.start + 512_MiB));
  free(first);
  gpu.finish(compute);
  allocate(2_GiB, copy);
  EXPECT_LE(reserved(), 900_MiB + 2_GiB + 2 * kLargePage);
  EXPECT_EQ(gpu.count(Call::wait), 0);

  // A library may remember those addresses.
  for (const Range& block : load(200, 90_MiB)) {
    EXPECT_FALSE(block.overlaps({old.start + 512_MiB, kPage}));
  }
}

TEST_F(PageSizesTest, TheLastRoomOnAGpuIsUsedWithoutWaiting) {
  load(10, 128_MiB);
  use_and_free(1_GiB, compute);
  gpu.finish(compute);
  ASSERT_TRUE(gpu.allocate_segment(0, gpu.memory_info(0).free - 2 * kPage));
  allocate(1_GiB + kPage);
  EXPECT_EQ(gpu.count(Call::wait), 0);
}

TEST_F(PageSizesTest, BlocksOnPagesOfEverySizeSleepAndWake) {
  Sleeper program(gpu, allocator);
  std::mt19937 random(0);
  for (int i = 0; i < 40; ++i) {
    program.allocate(i % 4 == 0 ? 1_KiB : 1_MiB + random() % 200_MiB, Tag::none, compute);
    if (i > 20 && i % 2 == 0) program.free(*std::next(program.blocks().begin(), i / 3));
  }
  EXPECT_EQ(page_size_of(program.blocks().back().range), kLargePage);
  program.sleep({Tag::none}, /*keep=*/true);
  EXPECT_EQ(reserved(), 0);
  program.wake({Tag::none});
  EXPECT_TRUE(program.is_intact());
}

}  // namespace
}  // namespace keel
