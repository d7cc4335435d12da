// What every strategy must do, and what is particular to those that keep whole allocations.
#include "tests/support/allocator_test.h"
#include "tests/support/expectations.h"

namespace keel {
namespace {

using StrategyContract = EachStrategyTest;

TEST_P(StrategyContract, ABlockChangesStreamOnlyAfterItsWorkFinishes) {
  for (int round = 0; round < 20; ++round) use_and_free(64_MiB, round % 2 == 0 ? compute : copy);
  gpu.finish(compute);
  gpu.finish(copy);
  allocate(64_MiB, gpu.create_stream());
  EXPECT_LE(reserved(), 128_MiB);
}

TEST_P(StrategyContract, ARecordedBlockIsNotReusedUnderTheRecordedWork) {
  const Range block = allocate(8_MiB);
  launch(copy, block);
  allocator.record_stream(block.start, copy, events);
  free(block);
  allocate(8_MiB);
  EXPECT_EQ(allocator.monitor().statistics().allocated_bytes.current(), 8_MiB);
}

TEST_P(StrategyContract, ARecordOnAKnownStreamNeedsNoEventOfItsOwnHoweverItIsNamed) {
  allocator.add_stream(copy);
  Stream by_handle = copy;
  by_handle.permanent = false;
  const Range block = allocate(8_MiB);
  launch(copy, block);
  allocator.record_stream(block.start, by_handle, events);
  free(block);
  EXPECT_EQ(events.counts().created, 0);
}

TEST_P(StrategyContract, TheLimitCapsWhatIsReservedAndTheCacheYieldsToIt) {
  allocator.set_limit(256_MiB);
  for (const std::size_t size : {192_MiB, 128_MiB, 224_MiB}) use_and_free(size, compute);
  allocate(160_MiB);
  EXPECT_TRUE(throws<OutOfMemory>([&] { allocate(128_MiB); }, "limited to 256.00 MiB"));
  EXPECT_LE(allocator.monitor().statistics().reserved_bytes.peak(), 256_MiB);
}

TEST_P(StrategyContract, ARequestOfAnySizeIsServedOrRefusedCleanly) {
  for (const std::size_t size : {kGpu + 1, std::size_t{1} << 63U, ~std::size_t{0}}) {
    EXPECT_THROW(allocator.allocate(size, compute), OutOfMemory);
  }
  allocate(kGpu);
  EXPECT_EQ(reserved(), kGpu);
}

TEST_P(StrategyContract, ADoubleFreeChangesNothing) {
  EXPECT_EQ(allocator.free(use_and_free(4_MiB, compute).start), 0);
  EXPECT_NE(allocate(4_MiB).start, allocate(4_MiB).start);
}

KEEL_FOR_EACH_STRATEGY(StrategyContract);

class BucketTest : public AllocatorTest {
 protected:
  BucketTest() : AllocatorTest(kUsual, Policy::buckets(Rounding::naive(4096), 100_MiB)) {}
};

TEST_F(BucketTest, TheBlockThatWasFreedLastIsReusedWithNoDriverCall) {
  const std::vector<Range> blocks = {allocate(3_MiB), allocate(3_MiB), allocate(3_MiB)};
  for (const int index : {0, 2, 1}) free(blocks[index]);
  const std::size_t calls = gpu.count_all();
  for (const int index : {1, 2, 0}) EXPECT_EQ(allocate(4_MiB).start, blocks[index].start);
  EXPECT_EQ(gpu.count_all(), calls);
  EXPECT_EQ(gpu.count(Call::create_page), 0);
}

TEST_F(BucketTest, TheCacheIsKeptUntilFreeMemoryWouldFallUnderTheReserve) {
  use_and_free(500_MiB, compute);
  allocate(424_MiB);
  EXPECT_EQ(reserved(), 924_MiB);
  allocate(1);
  EXPECT_EQ(reserved(), 424_MiB + 4096);
}

TEST_F(BucketTest, WhenTheDriverRefusesTheCacheIsReleasedAndItIsAskedAgain) {
  DeviceAllocator with_no_reserve(gpu, 0, events, Policy::buckets(Rounding::naive(4096), 0));
  with_no_reserve.free(with_no_reserve.allocate(600_MiB, compute));
  with_no_reserve.allocate(700_MiB, compute);
  EXPECT_EQ(gpu.memory_info(0).free, kGpu - 700_MiB);
}

TEST_F(BucketTest, RunningOutSaysHowFarTheRequestWasRounded) {
  DeviceAllocator doubling(gpu, 0, events, Policy::buckets(Rounding::round(4096, 34), 0));
  doubling.allocate(1, compute);
  EXPECT_TRUE(
      throws<OutOfMemory>([&] { doubling.allocate(600_MiB, compute); }, "rounded up to 1.00 GiB."));
}

TEST_F(BucketTest, ACaptureMayUseTheReserveSinceNothingCanBeReleased) {
  use_and_free(500_MiB, compute);
  begin_capture({1, 0}, copy);
  allocate(500_MiB, copy);
  end_capture({1, 0}, copy);
  EXPECT_EQ(reserved(), 1000_MiB);
}

}  // namespace
}  // namespace keel
