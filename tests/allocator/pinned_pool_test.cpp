#include "allocator/pinned_pool.h"

#include <deque>
#include <random>
#include <thread>

#include "tests/support/allocator_test.h"
#include "tests/support/expectations.h"

namespace keel {
namespace {

class PinnedPoolTest : public AllocatorTest {
 protected:
  static constexpr std::size_t kPinnable = 16_GiB;

  PinnedPoolTest() : AllocatorTest({.count = 2, .pinnable_memory = kPinnable}) {}
  void TearDown() override {
    pool.release_cached();
    EXPECT_EQ(pinned(), 0);
    AllocatorTest::TearDown();
  }

  Range pin(std::size_t size, PinnedPool& from) {
    const Range block{from.allocate(size, [] { return 0; }), size};
    card.claim_pinned(block);
    return block;
  }
  Range pin(std::size_t size) { return pin(size, pool); }
  void send(Range block, Stream stream, PinnedPool& from) {
    card.launch_on_pinned(stream, block);
    EXPECT_TRUE(from.record_stream(block.end() - 1, stream));
  }
  void unpin(Range block, PinnedPool& from) {
    card.unclaim_pinned(block.start);
    EXPECT_TRUE(from.free(block.start));
  }
  Range pin_and_free(std::size_t size, const std::vector<Stream>& streams = {}) {
    const Range block = pin(size);
    for (const Stream stream : streams) send(block, stream, pool);
    unpin(block, pool);
    return block;
  }
  /// By the card's count, which the pool's must match.
  std::size_t pinned() {
    EXPECT_EQ(pool.figures().memory.reserved_bytes.current(), card.pinned_bytes());
    return card.pinned_bytes();
  }

  PinnedPool pool{
      card,
      {[this](DeviceId device) -> EventManager& { return device == 0 ? events : other_events; },
       [this](DeviceId, const auto& action) { return allocator.unless_capturing(action); }}};
};

TEST_F(PinnedPoolTest, ALargeBufferHoldsLittleMoreThanItsSize) {
  for (const std::size_t size : {1_MiB + 1, 33_MiB, 256_MiB + 1, 300_MiB, 5_GiB + 1}) {
    pin_and_free(size);
    EXPECT_LE(pinned(), size + size / 15);
    pool.release_cached();
  }
}

TEST_F(PinnedPoolTest, BatchesOfVaryingSizeReuseBuffers) {
  std::mt19937 random(1);
  std::deque<Range> batches;
  for (int step = 0; step < 2000; ++step) {
    batches.push_back(pin(10_MiB + random() % 90_MiB));
    if (batches.size() < 4) continue;
    send(batches.front(), copy, pool);
    unpin(batches.front(), pool);
    batches.pop_front();
    card.finish(copy);
    events.flush();
  }
  EXPECT_LE(card.count(Call::allocate_pinned), 20);
  EXPECT_LE(pinned(), 2 * pool.figures().memory.active_bytes.peak());
  for (const Range& batch : batches) unpin(batch, pool);
}

TEST_F(PinnedPoolTest, GrowingBatchesLeaveNoTrailAndTheCallerNeverWaits) {
  for (std::size_t size = 2_MiB; size <= 1_GiB; size += 2_MiB) {
    const std::size_t frees = card.count(Call::free_pinned);
    pin_and_free(size);
    ASSERT_EQ(card.count(Call::free_pinned), frees);
    events.flush();
    ASSERT_LE(pinned(), size + size / 2 + PinnedPool::kSlack);
  }
}

TEST_F(PinnedPoolTest, ASmallBlockDoesNotKeepALargeSegment) {
  pin_and_free(300_MiB);
  const Range small = pin(8);
  pool.release_cached();
  EXPECT_EQ(pinned(), 2_MiB);
  unpin(small, pool);
}

TEST_F(PinnedPoolTest, ABlockIsReusedOnlyAfterTheCopiesOnEveryDevice) {
  const Stream elsewhere = card.create_stream(1);
  const Range first = pin_and_free(8_MiB, {copy, elsewhere});
  card.finish(copy);
  const Range second = pin(8_MiB);
  EXPECT_NE(second.start, first.start);
  card.finish(elsewhere);
  EXPECT_EQ(pin_and_free(8_MiB).start, first.start);
  unpin(second, pool);
}

TEST_F(PinnedPoolTest, NothingThatACaptureForbidsIsDoneDuringIt) {
  const Range sent_before = pin(8_MiB);
  send(sent_before, copy, pool);
  pin_and_free(4_MiB);
  begin_capture({1, 0}, copy);
  unpin(sent_before, pool);
  pool.release_cached();
  EXPECT_EQ(pinned(), 12_MiB);
  end_capture({1, 0}, copy);
}

TEST_F(PinnedPoolTest, BuffersAreReusedWhileAnotherStreamCaptures) {
  begin_capture({1, 0}, compute);
  for (int step = 0; step < 10; ++step) {
    pin_and_free(8_MiB, {copy});
    card.finish(copy);
  }
  EXPECT_EQ(pinned(), 8_MiB);
  end_capture({1, 0}, compute);
}

TEST_F(PinnedPoolTest, WhenTheHostRefusesCopiesAreAwaitedAndTheCacheIsReleased) {
  pin_and_free(10_GiB, {copy});
  const Range larger = pin(12_GiB);
  EXPECT_EQ(pinned(), 12_GiB);
  for (const std::size_t size : {kPinnable, ~std::size_t{0}}) {
    EXPECT_TRUE(throws<OutOfMemory>([&] { pin(size); }, "pinned 12.00 GiB"));
  }
  unpin(larger, pool);
}

TEST_F(PinnedPoolTest, AFailedMarkIsTriedAgainAndTheBlockWaitsMeanwhile) {
  card.inject(Call::record, Failure::error);
  const Range first = pin_and_free(8_MiB, {copy});
  EXPECT_NE(pin_and_free(8_MiB).start, first.start);
}

TEST_F(PinnedPoolTest, WhatIsNotALiveBlockIsLeftAlone) {
  EXPECT_EQ(pool.allocate(0, nullptr), 0);
  const Range block = pin(100);
  EXPECT_FALSE(pool.record_stream(block.end(), copy));
  EXPECT_FALSE(pool.record_stream(block.start - 1, copy));
  unpin(block, pool);
  EXPECT_FALSE(pool.free(block.start));
}

TEST_F(PinnedPoolTest, ThreadsShareItWithThePoller) {
  EventManager background(card, 0, Log());
  PinnedPool shared(
      card, {[&](DeviceId) -> EventManager& { return background; },
             [&](DeviceId, const auto& action) { return allocator.unless_capturing(action); }});
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int seed = 0; seed < 4; ++seed) {
    threads.emplace_back([&, seed, stream = card.create_stream()] {
      std::mt19937 random(seed);
      for (int i = 0; i < 2000; ++i) {
        const Range block = pin(1 + random() % (std::size_t{1} << (10 + random() % 18)), shared);
        send(block, stream, shared);
        unpin(block, shared);
        if (random() % 4 == 0) card.finish(stream);
        if (random() % 200 == 0) shared.release_cached();
      }
    });
  }
}

}  // namespace
}  // namespace keel
