#include "tests/support/allocator_test.h"

namespace keel {
namespace {

class StreamSharingTest : public AllocatorTest {
 protected:
  using AllocatorTest::AllocatorTest;

  /// Uses and frees a block on a stream that is then destroyed.
  Range free_on_a_lost_stream(Stream& lost) {
    lost = card.create_stream();
    lost.permanent = false;
    const Range block = allocate(kPage, lost);
    launch(lost, block);
    card.destroy_stream(lost);
    free(block);
    return block;
  }
};

class OldDriverTest : public StreamSharingTest {
 protected:
  OldDriverTest() : StreamSharingTest({2, {kCard, 2_MiB}, /*can_record_device=*/false}) {}
};

class LargeCardTest : public AllocatorTest {
 protected:
  static constexpr std::size_t kBound = CardAllocator::kLeastAwaitingBound;

  LargeCardTest() : AllocatorTest({1, {80_GiB, 2_MiB}}) {}
};

TEST_F(LargeCardTest, StreamsOverlapFreelyUnderTheBound) {
  for (int i = 0; i < 4; ++i) use_and_free(kBound / 4, card.create_stream());
  EXPECT_EQ(card.count(Call::wait), 0);
}

TEST_F(LargeCardTest, MemoryThatAwaitsLateStreamsIsBounded) {
  for (int i = 0; i < 30; ++i) use_and_free(kBound / 2, card.create_stream());
  EXPECT_LE(held(), 2 * kBound);
  EXPECT_EQ(allocator.statistics().totals.device_waits, 0);
}

TEST_F(LargeCardTest, AHostFarAheadOfItsRecordedFreesWaitsForTheOldestOnly) {
  std::vector<EventHandle> ends;
  for (int i = 0; i < 30; ++i) {
    const Range block = allocate(kBound / 2);
    launch(copy, block);
    card.record(ends.emplace_back(card.create_event(0)), copy);
    allocator.record_stream(block.start, copy, events);
    free(block);
  }
  EXPECT_LE(held(), 2 * kBound);
  card.finish(compute);
  EXPECT_FALSE(card.is_finished(0, ends[ends.size() - 2]));
}

TEST_F(LargeCardTest, BesideAStreamThatNeverFinishesOthersTakeNewPagesAfterOneShortWait) {
  card.stall(copy);
  const Driver::Time start = card.now();
  for (int i = 0; i < 8; ++i) {
    const Stream stream = card.create_stream();
    use_and_free(kBound, stream);
    card.finish(stream);  // A misuse, had it been ordered after the other.
  }
  EXPECT_EQ(held(), 8 * kBound);
  EXPECT_LT(card.now() - start, 2 * StreamFences::kLongestWait);
  card.finish(copy);
  allocate(8 * kBound);
  EXPECT_EQ(held(), 8 * kBound);
}

TEST_F(LargeCardTest, ABlocksStreamIsNeverOrderedAfterARecordedOneThatIsWaitingForIt) {
  card.stall(copy);
  for (int i = 0; i < 8; ++i) {
    const Range block = allocate(kBound / 2);
    launch(copy, block);
    allocator.record_stream(block.start, copy, events);
    free(block);
    card.finish(compute);
  }
  EXPECT_EQ(held(), 4 * kBound);
  card.finish(copy);
}

TEST_F(StreamSharingTest, OnlyEventsAreAskedWhileAGraphMayBeLaunched) {
  const PoolId graph{1, 0};
  begin_capture(graph, copy);
  end_capture(graph, copy);
  const auto pass_blocks_on = [&] {
    const std::size_t queries = card.count(Call::query_stream);
    const Range first = allocate(64_MiB, compute);
    launch(copy, first);
    allocator.record_stream(first.start, copy, events);
    free(first);
    EXPECT_FALSE(share_memory(first, allocate(64_MiB, copy)));
    card.finish(copy);
    EXPECT_TRUE(share_memory(first, allocate(64_MiB, copy)));
    return card.count(Call::query_stream) - queries;
  };
  EXPECT_EQ(pass_blocks_on(), 0);
  allocator.release_pool(graph);
  EXPECT_GT(pass_blocks_on(), 0);
}

TEST(StreamFencesTest, AnIdleDeviceIsSeenToPassALateEvent) {
  struct LateEvents : SimulatedDriver {
    bool is_finished(DeviceId device, EventHandle event) override {
      return ++queries > 10 && SimulatedDriver::is_finished(device, event);
    }
    int queries = 0;
  } card;
  const auto never = [] { return false; };
  StreamFences fences(card, 0, never, never);
  const Fence freed{fences.watch({}), fences.epoch()};
  EXPECT_FALSE(fences.horizon(std::nullopt).admits(freed));
  fences.advance(freed.epoch);
  EXPECT_TRUE(fences.horizon(std::nullopt).admits(freed));
}

TEST_F(StreamSharingTest, BlockChangesStreamOnlyAfterItsWorkFinishes) {
  const Range first = use_and_free(64_MiB, compute);
  EXPECT_FALSE(share_memory(first, allocate(64_MiB, copy)));
  card.finish(compute);
  EXPECT_TRUE(share_memory(first, allocate(64_MiB, copy)));
  EXPECT_EQ(card.count(Call::wait), 0);
}

TEST_F(StreamSharingTest, LaterWorkOnTheOldStreamDoesNotHoldMemoryBack) {
  const Range first = use_and_free(kPage, compute);
  allocate(kPage, copy);
  card.finish(compute);
  card.launch(compute);
  EXPECT_TRUE(share_memory(first, allocate(kPage, copy)));
}

TEST_F(StreamSharingTest, IdleStreamsStrandNothing) {
  for (int i = 0; i < 24; ++i) {
    const Stream stream = card.create_stream();
    use_and_free(256_MiB, stream);
    card.finish(stream);
  }
  EXPECT_EQ(held(), 256_MiB);
  EXPECT_EQ(card.mapping_count(), 256_MiB / kPage);
}

TEST_F(StreamSharingTest, MemoryWaitsForAStreamThatKeelHasNeverSeenHoweverLongThatTakes) {
  const Stream offload = card.create_stream();
  const Range block = allocate(kPage, compute);
  launch(offload, block);
  free(block);
  for (int i = 0; i < 3; ++i) {
    EXPECT_FALSE(share_memory(block, allocate(kPage, copy)));
    card.pass_time(std::chrono::hours(1));
  }
  card.finish(offload);
  EXPECT_TRUE(share_memory(block, allocate(kPage, copy)));
}

TEST_F(StreamSharingTest, OneEventServesEveryMissUntilMoreIsFreed) {
  use_and_free(kPage, compute);
  for (int i = 0; i < 8; ++i) allocate(kPage, copy);
  EXPECT_EQ(card.count(Call::record), 1);
}

TEST_F(StreamSharingTest, MemoryWaitsForTheDefaultStreamOfAGreenContext) {
  card.use_green_context(0, true);
  const Range temporary = use_and_free(kPage, {});
  card.use_green_context(0, false);
  EXPECT_FALSE(share_memory(temporary, allocate(kPage, copy)));
}

TEST_F(StreamSharingTest, ARecordedDefaultStreamIsThatOfTheContextOfTheFree) {
  for (const bool green : {true, false}) {
    card.use_green_context(0, green);
    const Range block = allocate(kPage);
    launch({}, block);
    allocator.record_stream(block.start, {}, events);
    free(block);
    card.use_green_context(0, !green);
    EXPECT_FALSE(share_memory(block, allocate(kPage)));
    card.use_green_context(0, green);
    card.finish({});
    EXPECT_TRUE(share_memory(block, allocate(kPage)));
  }
}

TEST_F(StreamSharingTest, ACapturingStreamIsLeftAlone) {
  const Range first = use_and_free(kPage, compute);
  card.begin_capture(compute);
  EXPECT_FALSE(share_memory(first, allocate(kPage, copy)));
  card.end_capture(compute);
}

TEST_F(StreamSharingTest, ADestroyedStreamsMemoryIsSharedAfterItsWork) {
  Stream lost;
  const Range block = free_on_a_lost_stream(lost);
  EXPECT_FALSE(share_memory(block, allocate(kPage)));
  card.pass_time(std::chrono::hours(1));
  EXPECT_FALSE(share_memory(block, allocate(kPage)));
  card.finish(lost);
  EXPECT_TRUE(share_memory(block, allocate(kPage)));
}

TEST_F(OldDriverTest, ADestroyedStreamsMemoryComesBackWhenTheCardIsFull) {
  Stream lost;
  const Range block = free_on_a_lost_stream(lost);
  card.finish(lost);
  EXPECT_FALSE(share_memory(block, allocate(kPage)));
  EXPECT_TRUE(share_memory(block, allocate(kCard - kPage)));
}

}  // namespace
}  // namespace keel
