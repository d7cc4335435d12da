// The fallback for a GPU without virtual memory.
#include "tests/support/allocator_test.h"

namespace keel {
namespace {

class SegmentPoolTest : public AllocatorTest {
 protected:
  SegmentPoolTest() : AllocatorTest(kWithoutVirtualMemory) {}
};

TEST_F(SegmentPoolTest, IsChosenAndAnnouncedOnlyWhereVirtualMemoryIsMissing) {
  int announced = 0;
  const Pool::Factory factory = PagedPool::factory(kPage, [&](const std::string&) { ++announced; });
  SimulatedDriver usual(kUsual);
  DeviceAllocator(usual, 0, events, {factory}).allocate(1, {});
  EXPECT_EQ(announced + usual.count(Call::allocate_segment), 0);
  DeviceAllocator(gpu, 0, events, {factory}).allocate(1, compute);
  EXPECT_EQ(announced, 1);
  EXPECT_EQ(gpu.count(Call::allocate_segment), 1);
}

TEST_F(SegmentPoolTest, BlocksShareASegmentButNeverLieInTwo) {
  const std::vector<Range> blocks = {allocate(8_MiB), allocate(8_MiB), allocate(8_MiB)};
  EXPECT_EQ(reserved(), 40_MiB);
  for (const Range& block : blocks) free(block);
  allocate(30_MiB);
  EXPECT_EQ(reserved(), 70_MiB);
}

TEST_F(SegmentPoolTest, SmallBlocksDoNotPinAHugeSegment) {
  use_and_free(600_MiB, compute);
  for (int i = 0; i < 10; ++i) allocate(16_MiB);
  allocate(600_MiB);
  EXPECT_EQ(allocator.monitor().statistics().totals.retries, 0);
}

TEST_F(SegmentPoolTest, ASegmentChangesStreamOnlyAfterItsWorkFinishes) {
  const Range first = use_and_free(64_MiB, compute);
  EXPECT_FALSE(share_memory(first, allocate(64_MiB, copy)));
  gpu.finish(compute);
  EXPECT_EQ(allocate(64_MiB, copy).start, first.start);
}

TEST_F(SegmentPoolTest, OneSegmentThatCannotBeFreedKeepsNoOther) {
  for (const Range& block : {allocate(64_MiB), allocate(64_MiB), allocate(64_MiB)}) free(block);
  gpu.inject(Call::free_segment, Failure::error);
  EXPECT_THROW(allocator.empty_cache(), DriverError);
  EXPECT_EQ(gpu.memory_info(0).free, kGpu - 64_MiB);
}

TEST_F(SegmentPoolTest, UnusedSegmentsAreTradedForALargerOne) {
  use_and_free(600_MiB, compute);
  allocate(700_MiB);
  EXPECT_EQ(reserved(), 700_MiB);
}

}  // namespace
}  // namespace keel
