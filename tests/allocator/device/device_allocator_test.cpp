#include "tests/support/allocator_test.h"
#include "tests/support/expectations.h"

namespace keel {
namespace {

using DeviceAllocatorTest = AllocatorTest;

TEST_F(DeviceAllocatorTest, SizeZeroIsNullAndTakesNothing) {
  EXPECT_EQ(allocator.allocate(0, compute), 0);
  EXPECT_EQ(reserved(), 0);
}

TEST_F(DeviceAllocatorTest, KeepsRequestedRoundedAndReservedBytesApart) {
  const Range small = allocate(3);
  allocate(kPage + 1);
  Statistics now = allocator.monitor().statistics();
  EXPECT_EQ(now.requested_bytes.all().current, kPage + 4);
  EXPECT_EQ(now.allocated_bytes.of(SizeClass::small).current, 512);
  EXPECT_EQ(now.allocated_bytes.of(SizeClass::large).current, kPage + 512);
  EXPECT_EQ(now.reserved_bytes.all().current, 2 * kPage + 2_MiB);
  EXPECT_EQ(now.split_pages.all().current, 2);
  EXPECT_EQ(now.split_bytes.of(SizeClass::large).current, kPage - 512);

  free(small);
  EXPECT_EQ(allocator.monitor().statistics().allocations.all().peak, 2);
  allocator.monitor().reset_peaks();
  allocator.monitor().reset_totals();
  now = allocator.monitor().statistics();
  EXPECT_EQ(now.allocations.all().peak, 1);
  EXPECT_EQ(now.allocations.all().added, 0);
  EXPECT_EQ(now.split_bytes.of(SizeClass::small).current, 0);
}

TEST_F(DeviceAllocatorTest, ADoubleFreeIsCaughtAndChangesNothing) {
  const Range block = use_and_free(4_MiB, compute);
  EXPECT_EQ(allocator.free(block.start), 0);
  EXPECT_NE(allocate(4_MiB).start, allocate(4_MiB).start);
}

TEST_F(DeviceAllocatorTest, ARecordedBlockWaitsForEveryRecordedStream) {
  const Stream third = gpu.create_stream();
  const Range block = allocate(kPage);
  for (const Stream stream : {copy, third, copy}) {
    launch(stream, block);
    allocator.record_stream(block.start, stream, events);
  }
  free(block);
  gpu.finish(copy);
  EXPECT_FALSE(share_memory(block, allocate(kPage)));
  EXPECT_EQ(allocator.monitor().statistics().active_blocks.current(), 2);
  gpu.finish(third);
  EXPECT_EQ(allocate(kPage).start, block.start);
}

TEST_F(DeviceAllocatorTest, RecordingItsOwnStreamOrAForeignPointerDoesNothing) {
  const Range block = allocate(kPage);
  allocator.record_stream(block.start, compute, events);
  allocator.record_stream(12345, copy, events);
  free(block);
  EXPECT_EQ(allocator.monitor().statistics().active_blocks.current(), 0);
}

TEST_F(DeviceAllocatorTest, ABlockFreedWhileItsRecordedStreamCapturesComesBackAfterwards) {
  const Range block = allocate(kPage);
  allocator.record_stream(block.start, copy, events);
  gpu.begin_capture(copy);
  free(block);
  EXPECT_FALSE(share_memory(block, allocate(kPage)));
  gpu.end_capture(copy);
  gpu.finish(copy);
  EXPECT_EQ(allocate(kPage).start, block.start);
}

TEST_F(DeviceAllocatorTest, ABlockMayBeRecordedOnAnotherDevicesStream) {
  DeviceAllocator lender(gpu, 0, events, policy);
  const Stream elsewhere = gpu.create_stream(1);
  const Address block = lender.allocate(kPage, compute);
  gpu.launch(elsewhere);
  lender.record_stream(block, elsewhere, other_events);
  lender.free(block);
  EXPECT_EQ(other_events.queued_count(), 1);
  lender.empty_cache();
  EXPECT_TRUE(gpu.is_idle(elsewhere));
  EXPECT_EQ(gpu.memory_info(0).free, kGpu);
}

TEST_F(DeviceAllocatorTest, EmptyCacheReturnsAllThatIsUnusedAfterItsWork) {
  allocate(1);
  use_and_free(100_MiB, compute);
  const Range recorded = allocate(50_MiB, copy);
  launch(compute, recorded);
  allocator.record_stream(recorded.start, compute, events);
  free(recorded);
  allocator.empty_cache();
  EXPECT_EQ(reserved(), 2_MiB);
  EXPECT_EQ(gpu.mapping_count(), 1);
}

TEST_F(DeviceAllocatorTest, EmptyCacheDoesNotWaitWhenThereIsNothingToReturn) {
  launch(compute, allocate(kPage));
  allocator.empty_cache();
  EXPECT_FALSE(gpu.is_idle(compute));
}

TEST_F(DeviceAllocatorTest, OutOfMemorySaysWhatIsReservedAndLeavesNothingBehind) {
  allocate(600_MiB);
  EXPECT_TRUE(throws<OutOfMemory>(
      [&] { allocate(500_MiB); },
      "CUDA out of memory. Tried to allocate 500.00 MiB. GPU 0 has a "
      "total capacity of 1.00 GiB of which 416.00 MiB is free. Keel "
      "holds 608.00 MiB: 600.00 MiB in live blocks, 0 bytes waiting on a "
      "stream, 0 bytes kept for graphs and pools and 8.00 MiB cached. FFT plans hold 3.00 MiB."));
  EXPECT_EQ(allocator.monitor().statistics().totals.out_of_memory_errors, 1);
  EXPECT_EQ(allocator.monitor().largest_available(), 416_MiB);
  allocate(424_MiB);
  EXPECT_EQ(reserved(), kGpu);
}

TEST_F(DeviceAllocatorTest, AnImpossibleRequestFailsWithoutWaiting) {
  for (const std::size_t size : {kGpu + 1, std::size_t{1} << 60U, ~std::size_t{0}}) {
    EXPECT_THROW(allocate(size), OutOfMemory);
  }
  EXPECT_EQ(gpu.count(Call::wait), 0);
}

TEST_F(DeviceAllocatorTest, ALimitCapsWhatIsReserved) {
  allocator.set_limit(4 * kPage);
  const Range block = allocate(3 * kPage);
  EXPECT_TRUE(throws<OutOfMemory>([&] { allocate(2 * kPage); }, "limited to 64.00 MiB"));
  free(block);
  allocate(4 * kPage);
  EXPECT_EQ(allocator.monitor().statistics().reserved_bytes.all().peak, 4 * kPage);
}

TEST_F(DeviceAllocatorTest, OnAFullDeviceTheHostWaitsForOtherStreamsAndGivesNothingBack) {
  use_and_free(400_MiB, copy);
  const Range recorded = allocate(400_MiB);
  launch(copy, recorded);
  allocator.record_stream(recorded.start, copy, events);
  free(recorded);
  allocate(kGpu, gpu.create_stream());
  EXPECT_TRUE(gpu.is_idle(copy));
  EXPECT_EQ(allocator.monitor().statistics().totals.retries, 0);
}

TEST_F(DeviceAllocatorTest, BlocksThatAddUpToTheLimitFit) {
  for (const auto& [count, size] : {std::pair(1, 12_MiB), {3, 60_MiB}, {7, 98_MiB}, {5, 2_MiB}}) {
    allocator.set_limit(count * size);
    std::vector<Range> blocks(count);
    for (Range& block : blocks) block = allocate(size);
    EXPECT_EQ(reserved(), count * size);
    for (const Range& block : blocks) free(block);
    allocator.empty_cache();
  }
}

TEST_F(DeviceAllocatorTest, ABlockFitsAFullDeviceThoughItsLastPageWouldNot) {
  const Address others = gpu.allocate_segment(0, kGpu - 98_MiB).value();
  allocate(97_MiB);
  gpu.free_segment(0, others);
}

TEST_F(DeviceAllocatorTest, AFewSmallSurvivorsKeepLittleFromEmptyCache) {
  std::vector<Range> blocks(512);
  for (Range& block : blocks) block = allocate(512_KiB);
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    if (i % 32 != 0) free(blocks[i]);
  }
  allocator.empty_cache();
  EXPECT_EQ(reserved(), 16 * 2_MiB);
}

TEST_F(DeviceAllocatorTest, AnyNumberOfBlocksCanStopBeingShared) {
  for (int count = 1; count <= 40; ++count) {
    auto offer = std::make_shared<int>();
    for (int i = 0; i < count; ++i) allocator.share(allocate(512).start, [&] { return offer; });
    allocator.unshare(Tag::none, [](Address) { return true; });
    EXPECT_EQ(offer.use_count(), 1);
  }
}

TEST_F(DeviceAllocatorTest, ReadingFiguresAndSettingALimitOpenNoContext) {
  DeviceAllocator unused(gpu, 1, other_events, policy);
  unused.set_limit(kGpu / 2);
  unused.set_use_segments(true);
  unused.monitor().snapshot(std::nullopt, true);
  unused.empty_cache();
  EXPECT_FALSE(unused.monitor().is_in_use());
  EXPECT_FALSE(gpu.has_context(1));
}

TEST_F(DeviceAllocatorTest, SmallPagesAreGivenUpForLargeOnesAfterAWait) {
  reclaim = [] { FAIL() << "waiting was enough"; };
  use_and_free(1_MiB, compute);
  allocate(kGpu);
  EXPECT_EQ(allocator.monitor().statistics().pages.of(SizeClass::small).current, 0);
  EXPECT_EQ(allocator.monitor().statistics().totals.retries, 1);
}

TEST_F(DeviceAllocatorTest, OnAFullGpuASmallBlockTakesTheRestOfALargePage) {
  allocate(kGpu - 1_MiB);
  allocate(1_KiB);
  EXPECT_EQ(gpu.count(Call::wait), 0);
}

TEST_F(DeviceAllocatorTest, WhatTheMissHookFreesIsUsedBeforeTheGpuIsAsked) {
  const Range lent = allocate(4 * kPage);
  on_miss = [&] { free(lent); };
  allocate(4 * kPage);
  EXPECT_EQ(reserved(), 4 * kPage);
}

TEST_F(DeviceAllocatorTest, WithCachingOffEachBlockGoesBackAtItsFree) {
  const Range cached = allocate(kPage);
  allocator.set_caching(false);
  const Range block = allocate(1000);
  EXPECT_EQ(reserved(), kPage + 1024);
  launch(copy, block);
  allocator.record_stream(block.start, copy, events);
  free(block);
  free(cached);
  EXPECT_EQ(reserved(), kPage);
  allocator.set_caching(true);
  EXPECT_EQ(allocate(kPage).start, cached.start);
}

TEST_F(DeviceAllocatorTest, AnOwnerOfTheEventManagersMayFreeABlockThatGoesBackAtOnce) {
  allocator.set_caching(false);
  const Range block = allocate(1_MiB);
  events.then_release(compute, EventManager::Owner(&gpu, [&](void*) { free(block); }));
  EXPECT_EQ(reserved(), 0);
}

TEST_F(DeviceAllocatorTest, ManyRecordedFreesShareOneQuestionToTheDriver) {
  for (int i = 0; i < 3200; ++i) {
    const Range block = allocate(100_KiB);
    allocator.record_stream(block.start, copy, events);
    free(block);
  }
  EXPECT_LT(gpu.count(Call::query) + gpu.count(Call::query_stream) + gpu.count(Call::record), 32);
  EXPECT_LE(reserved(), 64_MiB);
}

TEST_F(DeviceAllocatorTest, ARecordedExternalStreamMayBeDestroyedAfterTheFree) {
  Stream external = gpu.create_stream();
  external.permanent = false;
  const Range block = allocate(kPage);
  launch(external, block);
  allocator.record_stream(block.start, external, events);
  free(block);
  gpu.destroy_stream(external);
  EXPECT_FALSE(share_memory(block, allocate(kPage)));
  gpu.finish(external);
  EXPECT_EQ(allocate(kPage).start, block.start);
}

TEST_F(DeviceAllocatorTest, TheReclaimHookIsTheLastResortAndMayFree) {
  const Range plans = allocate(600_MiB);
  reclaim = [&] { free(plans); };
  EXPECT_TRUE(share_memory(plans, allocate(600_MiB)));
}

}  // namespace
}  // namespace keel
