#include <random>

#include "tests/support/allocator_test.h"
#include "tests/support/expectations.h"

namespace keel {
namespace {

class PagedPoolTest : public AllocatorTest {
 protected:
  /// Leaves `count` idle pages, each between two live ones, with work still queued on them.
  void make_holes(std::size_t count) {
    std::vector<Range> holes(count);
    for (Range& hole : holes) {
      hole = allocate(kPage);
      launch(compute, hole);
      allocate(kPage);
    }
    for (const Range& hole : holes) free(hole);
  }
};

class FinePagesTest : public AllocatorTest {
 protected:
  FinePagesTest() : AllocatorTest({1, {kGpu, 64_KiB}}) {}
};

TEST_F(FinePagesTest, ASmallPageStillHoldsAnySmallBlock) {
  allocate(1_KiB);
  EXPECT_EQ(allocator.monitor().statistics().reserved_bytes.current(), 2_MiB);
}

TEST_F(PagedPoolTest, ListingSegmentsLeavesNoEntryInTheHistory) {
  allocate(3_MiB);
  std::size_t entries = 0;
  allocator.monitor().attach_tracker([&](const History::Entry&) { ++entries; });
  EXPECT_EQ(allocator.monitor().segments().size(), 1);
  EXPECT_EQ(entries, 0);
}

TEST_F(PagedPoolTest, AHitGivesTheSameAddressWithNoDriverCall) {
  for (const std::size_t size : {1_KiB, 3_MiB, 100_MiB}) {
    const Range first = use_and_free(size, compute);
    const std::size_t calls = gpu.count_all();
    EXPECT_EQ(use_and_free(size, compute).start, first.start);
    EXPECT_EQ(gpu.count_all(), calls);
  }
}

TEST_F(PagedPoolTest, ASmallProgramReservesLittle) {
  EXPECT_EQ(allocate(1_MiB - 700).start % kAlignment, 0);
  EXPECT_EQ(allocate(700).start % kAlignment, 0);
  EXPECT_EQ(reserved(), 2_MiB);
}

TEST_F(PagedPoolTest, BlocksArePackedAcrossPageBoundaries) {
  for (int i = 0; i < 16; ++i) allocate(kPage + 1_MiB);
  EXPECT_EQ(reserved(), 17 * kPage);
}

TEST_F(PagedPoolTest, ScatteredPagesServeALargeBlockWithoutWaitingOrUnmapping) {
  make_holes(8);
  allocate(8 * kPage);
  EXPECT_EQ(reserved(), 16 * kPage);
  EXPECT_EQ(gpu.count(Call::wait) + gpu.count(Call::unmap) + gpu.count(Call::record), 0);
}

TEST_F(PagedPoolTest, ARequestThatFailedIsNoReasonToReserveMore) {
  allocate(kPage);
  EXPECT_THROW(allocate(kGpu), OutOfMemory);
  make_holes(8);
  allocate(8 * kPage);
  EXPECT_EQ(reserved(), 17 * kPage);
}

TEST_F(PagedPoolTest, TheRestOfAnAliasedBlocksLastPageServesOthers) {
  make_holes(8);
  allocate(8 * kPage - 5_MiB);
  allocate(5_MiB);
  EXPECT_EQ(reserved(), 16 * kPage);
}

TEST_F(PagedPoolTest, TheMemoryOfManySmallBlocksServesALargeOne) {
  std::vector<Range> blocks(500);
  for (Range& block : blocks) block = allocate(1_MiB);
  for (const Range& block : blocks) free(block);
  allocate(500_MiB);
  EXPECT_LE(reserved(), 512_MiB + PagedHeaps::kKeptForSmallBlocks);
}

TEST_F(PagedPoolTest, APatternThatRecursFindsItsMappingsReady) {
  make_holes(8);
  const auto step = [&] {
    use_and_free(8 * kPage, compute);
    const Range part = allocate(3_MiB);
    use_and_free(7 * kPage, compute);
    free(part);
  };
  for (int i = 0; i < 3; ++i) step();
  const auto other_calls = [&] { return gpu.count_all() - gpu.count(Call::serialize); };
  const std::size_t calls = other_calls();
  for (int i = 0; i < 20; ++i) step();
  EXPECT_EQ(other_calls(), calls);
}

TEST_F(PagedPoolTest, LongLivedBlocksBetweenTemporariesPinFewPages) {
  std::mt19937 random(1);
  for (int i = 0; i < 100; ++i) {
    const Range temporary = allocate(20_MiB + random() % 200_MiB);
    allocate(1_MiB + random() % 9_MiB);
    free(temporary);
  }
  EXPECT_LE(reserved(), allocator.monitor().statistics().allocated_bytes.peak() * 11 / 10);
  allocator.empty_cache();
  EXPECT_LE(reserved(),
            allocator.monitor().statistics().allocated_bytes.current() * 11 / 10 + 64_MiB);
}

TEST_F(PagedPoolTest, AliasesStayNearTheirCap) {
  std::mt19937 random(2);
  std::vector<Range> live(8);
  for (Range& block : live) block = allocate(kPage);
  ASSERT_TRUE(gpu.allocate_segment(0, kGpu - 40 * kPage));
  std::size_t peak = 0;
  for (int i = 0; i < 5000; ++i) {
    Range& block = live[random() % live.size()];
    free(block);
    block = allocate(3 * kPage + random() % (3 * kPage / 2));
    launch(compute, block);
    if (i % 16 == 0) gpu.finish(compute);
    peak = std::max(peak, gpu.mapping_count());
  }
  EXPECT_GT(gpu.count(Call::unmap), 0);
  EXPECT_LT(peak, 1024 + 4 * kGpu / kPage);
  EXPECT_EQ(gpu.count(Call::wait), 0);
}

TEST_F(PagedPoolTest, AFailureHalfwayIsUndone) {
  make_holes(4);
  allocator.add_peer(1);
  for (const Call call : {Call::create_page, Call::map, Call::grant_access}) {
    for (const std::size_t successes : {0, 1}) {
      gpu.inject(call, Failure::error, successes);
      EXPECT_THROW(allocate(6 * kPage), DriverError);
      EXPECT_EQ(reserved(), 8 * kPage);
      EXPECT_EQ(gpu.mapping_count(), 8);
    }
  }
  allocate(6 * kPage);
  EXPECT_EQ(reserved(), 10 * kPage);
}

TEST_F(PagedPoolTest, ARequestThatCannotFitTakesNothingFromOthers) {
  const PageHandle of_another_process = gpu.create_page(0, kGpu / 2).value();
  EXPECT_THROW(allocate(kGpu / 2 + kPage), OutOfMemory);
  EXPECT_EQ(gpu.count(Call::create_page), 1);
  gpu.release_page(0, of_another_process);
}

TEST_F(PagedPoolTest, APeerReachesPresentAndFutureBlocksAtEveryAddress) {
  make_holes(4);
  const Range joined = use_and_free(4 * kPage, compute);
  const Range small = allocate(1);
  EXPECT_FALSE(gpu.peer_can_access(0, small, 1));
  allocator.add_peer(1);
  for (const Range& block : {small, joined, allocate(5 * kPage), allocate(1_MiB)}) {
    EXPECT_TRUE(gpu.peer_can_access(0, block, 1));
  }
}

TEST_F(PagedPoolTest, RefusesAPageSizeThatTheGpuCannotMake) {
  EXPECT_TRUE(
      throws<InvalidArgument>([&] { DeviceAllocator(gpu, 0, events, {PagedPool::factory(3_MiB)}); },
                              "multiple of 2.00 MiB"));
}

}  // namespace
}  // namespace keel
