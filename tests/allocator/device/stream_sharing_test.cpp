#include "tests/support/allocator_test.h"

namespace keel {
namespace {

class StreamSharingTest : public AllocatorTest {
 protected:
  using AllocatorTest::AllocatorTest;

  /// Uses and frees a block on a stream that is then destroyed.
  Range free_on_a_lost_stream(Stream& lost) {
    lost = gpu.create_stream();
    lost.permanent = false;
    const Range block = allocate(kPage, lost);
    launch(lost, block);
    gpu.destroy_stream(lost);
    free(block);
    return block;
  }
};

class OldDriverTest : public StreamSharingTest {
 protected:
  OldDriverTest() : StreamSharingTest({2, {kGpu, 2_MiB}, /*can_record_device=*/false}) {}
};

class LargeGpuTest : public AllocatorTest {
 protected:
  static constexpr std::size_t kBound = SlowPath::kMinPendingBound;

  LargeGpuTest() : AllocatorTest({1, {80_GiB, 2_MiB}}) {}
};

TEST_F(LargeGpuTest, StreamsOverlapFreelyUnderTheBound) {
  for (int i = 0; i < 4; ++i) use_and_free(kBound / 4, gpu.create_stream());
  EXPECT_EQ(gpu.count(Call::wait), 0);
}

TEST_F(LargeGpuTest, MemoryThatAwaitsLateStreamsIsBounded) {
  for (int i = 0; i < 30; ++i) use_and_free(kBound / 2, gpu.create_stream());
  EXPECT_LE(reserved(), 2 * kBound);
  EXPECT_EQ(allocator.monitor().statistics().totals.device_waits, 0);
}

TEST_F(LargeGpuTest, AHostFarAheadOfItsRecordedFreesWaitsForTheOldestOnly) {
  std::vector<EventHandle> ends;
  for (int i = 0; i < 30; ++i) {
    const Range block = allocate(kBound / 2);
    launch(copy, block);
    gpu.record(ends.emplace_back(gpu.create_event(0)), copy);
    allocator.record_stream(block.start, copy, events);
    free(block);
  }
  EXPECT_LE(reserved(), 2 * kBound);
  gpu.finish(compute);
  EXPECT_FALSE(gpu.is_finished(0, ends[ends.size() - 2]));
}

TEST_F(LargeGpuTest, BesideAStreamThatNeverFinishesOthersTakeNewPagesAfterOneShortWait) {
  gpu.stall(copy);
  const Driver::Time start = gpu.now();
  for (int i = 0; i < 8; ++i) {
    const Stream stream = gpu.create_stream();
    use_and_free(kBound, stream);
    gpu.finish(stream);  // A misuse, had it been ordered after the other.
  }
  EXPECT_EQ(reserved(), 8 * kBound);
  EXPECT_LT(gpu.now() - start, 2 * StreamFences::kMaxWait);
  gpu.finish(copy);
  allocate(8 * kBound);
  EXPECT_EQ(reserved(), 8 * kBound);
}

TEST_F(LargeGpuTest, ABlocksStreamIsNeverOrderedAfterARecordedOneThatIsWaitingForIt) {
  gpu.stall(copy);
  for (int i = 0; i < 8; ++i) {
    const Range block = allocate(kBound / 2);
    launch(copy, block);
    allocator.record_stream(block.start, copy, events);
    free(block);
    gpu.finish(compute);
  }
  EXPECT_EQ(reserved(), 4 * kBound);
  gpu.finish(copy);
}

TEST_F(StreamSharingTest, OnlyEventsAreAskedWhileAGraphMayBeLaunched) {
  const PoolId graph{1, 0};
  begin_capture(graph, copy);
  end_capture(graph, copy);
  const auto pass_blocks_on = [&] {
    const std::size_t queries = gpu.count(Call::query_stream);
    const Range first = allocate(64_MiB, compute);
    launch(copy, first);
    allocator.record_stream(first.start, copy, events);
    free(first);
    EXPECT_FALSE(share_memory(first, allocate(64_MiB, copy)));
    gpu.finish(copy);
    EXPECT_TRUE(share_memory(first, allocate(64_MiB, copy)));
    return gpu.count(Call::query_stream) - queries;
  };
  EXPECT_EQ(pass_blocks_on(), 0);
  allocator.mem_pools().release(graph);
  EXPECT_GT(pass_blocks_on(), 0);
}

TEST(StreamFencesTest, AnIdleDeviceIsSeenToPassALateEvent) {
  struct LateEvents : SimulatedDriver {
    bool is_finished(DeviceId device, EventHandle event) override {
      return ++queries > 10 && SimulatedDriver::is_finished(device, event);
    }
    int queries = 0;
  } gpu;
  const auto never = [] { return false; };
  StreamFences fences(gpu, 0, never, never);
  const Fence freed{fences.watch({}), fences.epoch()};
  EXPECT_FALSE(fences.completed(std::nullopt).admits(freed));
  fences.advance(freed.epoch);
  EXPECT_TRUE(fences.completed(std::nullopt).admits(freed));
}

TEST_F(StreamSharingTest, BlockChangesStreamOnlyAfterItsWorkFinishes) {
  const Range first = use_and_free(64_MiB, compute);
  EXPECT_FALSE(share_memory(first, allocate(64_MiB, copy)));
  gpu.finish(compute);
  EXPECT_TRUE(share_memory(first, allocate(64_MiB, copy)));
  EXPECT_EQ(gpu.count(Call::wait), 0);
}

TEST_F(StreamSharingTest, LaterWorkOnTheOldStreamDoesNotHoldMemoryBack) {
  const Range first = use_and_free(kPage, compute);
  allocate(kPage, copy);
  gpu.finish(compute);
  gpu.launch(compute);
  EXPECT_TRUE(share_memory(first, allocate(kPage, copy)));
}

TEST_F(StreamSharingTest, IdleStreamsKeepNoMemoryFromOthers) {
  for (int i = 0; i < 24; ++i) {
    const Stream stream = gpu.create_stream();
    use_and_free(256_MiB, stream);
    gpu.finish(stream);
  }
  EXPECT_EQ(reserved(), 256_MiB);
  EXPECT_EQ(gpu.mapping_count(), 256_MiB / kPage);
}

TEST_F(StreamSharingTest, MemoryWaitsForAStreamThatKeelHasNeverSeenHoweverLongThatTakes) {
  const Stream offload = gpu.create_stream();
  const Range block = allocate(kPage, compute);
  launch(offload, block);
  free(block);
  for (int i = 0; i < 3; ++i) {
    EXPECT_FALSE(share_memory(block, allocate(kPage, copy)));
    gpu.pass_time(std::chrono::hours(1));
  }
  gpu.finish(offload);
  EXPECT_TRUE(share_memory(block, allocate(kPage, copy)));
}

TEST_F(StreamSharingTest, OneEventServesEveryMissUntilMoreIsFreed) {
  use_and_free(kPage, compute);
  for (int i = 0; i < 8; ++i) allocate(kPage, copy);
  EXPECT_EQ(gpu.count(Call::record), 1);
}

TEST_F(StreamSharingTest, MemoryWaitsForTheDefaultStreamOfAGreenContext) {
  gpu.use_green_context(0, true);
  const Range temporary = use_and_free(kPage, {});
  gpu.use_green_context(0, false);
  EXPECT_FALSE(share_memory(temporary, allocate(kPage, copy)));
}

TEST_F(StreamSharingTest, ARecordedDefaultStreamIsThatOfTheContextOfTheFree) {
  for (const bool green : {true, false}) {
    gpu.use_green_context(0, green);
    const Range block = allocate(kPage);
    launch({}, block);
    allocator.record_stream(block.start, {}, events);
    free(block);
    gpu.use_green_context(0, !green);
    EXPECT_FALSE(share_memory(block, allocate(kPage)));
    gpu.use_green_context(0, green);
    gpu.finish({});
    EXPECT_TRUE(share_memory(block, allocate(kPage)));
  }
}

TEST_F(StreamSharingTest, ACapturingStreamIsLeftAlone) {
  const Range first = use_and_free(kPage, compute);
  gpu.begin_capture(compute);
  EXPECT_FALSE(share_memory(first, allocate(kPage, copy)));
  gpu.end_capture(compute);
}

TEST_F(StreamSharingTest, ADestroyedStreamsMemoryIsSharedAfterItsWork) {
  Stream lost;
  const Range block = free_on_a_lost_stream(lost);
  EXPECT_FALSE(share_memory(block, allocate(kPage)));
  gpu.pass_time(std::chrono::hours(1));
  EXPECT_FALSE(share_memory(block, allocate(kPage)));
  gpu.finish(lost);
  EXPECT_TRUE(share_memory(block, allocate(kPage)));
}

TEST_F(OldDriverTest, ADestroyedStreamsMemoryComesBackWhenTheGpuIsFull) {
  Stream lost;
  const Range block = free_on_a_lost_stream(lost);
  gpu.finish(lost);
  EXPECT_FALSE(share_memory(block, allocate(kPage)));
  EXPECT_TRUE(share_memory(block, allocate(kGpu - kPage)));
}

}  // namespace
}  // namespace keel
