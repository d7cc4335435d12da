// How long the pinned blocks of a CUDA graph are kept.
#include <thread>

#include "tests/support/pinned_pool_test.h"

namespace keel {
namespace {

class PinnedCapturesTest : public PinnedPoolTest {
 protected:
  static constexpr PoolId kPool{1, 0};
  static constexpr PoolId kOtherPool{2, 0};

  void TearDown() override {
    pool.captures().clear();
    PinnedPoolTest::TearDown();
  }

  /// As PyTorch does it. Its filter accepts only the streams of its own capture.
  void begin(PoolId id, Stream stream) {
    const auto accepts = [this, stream](StreamId other) {
      ++filter_calls;
      return other == stream.id && gpu.is_capturing(stream);
    };
    allocator.mem_pools().begin_routing(id, accepts, stream);
    pool.captures().begin(
        id, [accepts](Stream other) { return accepts(other.id); }, stream);
    gpu.begin_capture(stream);
  }
  void end(PoolId id, Stream stream) {
    end_capture(id, stream);
    pool.captures().end(id);
  }
  Range capture_a_copy(PoolId id, std::size_t size) {
    begin(id, copy);
    const Range block = pin_and_free(size, {copy});
    end(id, copy);
    return block;
  }
  /// PyTorch 2.11 says nothing more to the host allocator after CUDA's error.
  void fail_to_capture_a_copy(PoolId id, std::size_t size) {
    begin(id, copy);
    pin_and_free(size, {copy});
    end_capture(id, copy);
  }
  std::size_t kept() {
    pool.process_events();
    return pool.stats().memory.active_bytes.current();
  }

  int filter_calls = 0;
};

TEST_F(PinnedCapturesTest, AGraphKeepsWhatItCapturedUntilItIsReleased) {
  const Range captured = capture_a_copy(kPool, 8_MiB);
  pool.release_cached();
  EXPECT_EQ(pinned(), 8_MiB);
  EXPECT_NE(pin_and_free(8_MiB).start, captured.start);
  pool.captures().release(kPool);
  EXPECT_EQ(kept(), 0);
}

TEST_F(PinnedCapturesTest, ABlockFromBeforeTwoCapturesIsKeptForBoth) {
  const Range block = pin(8_MiB);
  for (const PoolId& id : {kPool, kOtherPool}) {
    begin(id, copy);
    send(block, copy, pool);
    end(id, copy);
  }
  unpin(block, pool);
  pool.captures().release(kOtherPool);
  EXPECT_EQ(kept(), 8_MiB);
  pool.captures().release(kPool);
  EXPECT_EQ(kept(), 0);
}

TEST_F(PinnedCapturesTest, AReplayOnAnyStreamOutlastsTheReleaseOfItsGraph) {
  const Range captured = capture_a_copy(kPool, 8_MiB);
  gpu.launch_on_pinned(compute, captured);
  pool.captures().release(kPool);
  EXPECT_NE(pin_and_free(8_MiB).start, captured.start);
  EXPECT_FALSE(gpu.is_idle(compute));
  gpu.finish(compute);
  EXPECT_EQ(kept(), 0);
}

TEST_F(PinnedCapturesTest, EmptyingTheCacheWaitsForTheReplaysOfAReleasedGraph) {
  gpu.launch_on_pinned(compute, capture_a_copy(kPool, 8_MiB));
  pool.captures().release(kPool);
  pool.release_cached();
  EXPECT_EQ(pinned(), 0);
}

TEST_F(PinnedCapturesTest, GraphsThatShareAPoolKeepTheirBlocksUntilTheLastIsReleased) {
  capture_a_copy(kPool, 8_MiB);
  capture_a_copy(kPool, 4_MiB);
  pool.captures().release(kPool);
  EXPECT_EQ(kept(), 12_MiB);
  pool.captures().release(kPool);
  EXPECT_EQ(kept(), 0);
}

TEST_F(PinnedCapturesTest, CapturesThatOverlapEachKeepTheirOwn) {
  begin(kPool, copy);
  std::jthread([&] {
    begin(kOtherPool, compute);
    pin_and_free(4_MiB, {compute});
    pin_and_free(8_MiB, {copy});
    end(kOtherPool, compute);
  }).join();
  end(kPool, copy);
  pool.captures().release(kOtherPool);
  EXPECT_EQ(kept(), 8_MiB);
}

TEST_F(PinnedCapturesTest, TheBlocksOfACaptureThatPyTorchDidNotStartAreNeverReused) {
  gpu.begin_capture(copy);
  const Range captured = pin_and_free(8_MiB, {copy});
  gpu.end_capture(copy);
  capture_a_copy(kPool, 4_MiB);
  pool.captures().release(kPool);
  pool.release_cached();
  EXPECT_EQ(kept(), 8_MiB);
  EXPECT_NE(pin_and_free(8_MiB).start, captured.start);
}

TEST_F(PinnedCapturesTest, SoAreThoseOfAStreamThatTheFilterRejects) {
  begin(kPool, copy);
  gpu.begin_capture(compute);
  pin_and_free(8_MiB, {compute});
  gpu.end_capture(compute);
  end(kPool, copy);
  pool.captures().release(kPool);
  pool.release_cached();
  EXPECT_EQ(kept(), 8_MiB);
}

TEST_F(PinnedCapturesTest, ABlockOutlastsTheChangeOfFilterForAConditionalNode) {
  begin(kPool, copy);
  pin_and_free(8_MiB, {copy});
  pool.captures().end(kPool);
  pool.captures().begin(
      kPool, [this](Stream stream) { return stream == compute; }, copy);
  pool.captures().release(kPool);
  gpu.begin_capture(compute);
  pin_and_free(4_MiB, {compute});
  gpu.end_capture(compute);
  end(kPool, copy);
  pool.release_cached();
  EXPECT_EQ(kept(), 12_MiB);
  pool.captures().release(kPool);
  pool.release_cached();  // After the body's capture, only a wait shows that the GPU is idle.
  EXPECT_EQ(kept(), 0);
}

TEST_F(PinnedCapturesTest, AFailedCaptureKeepsNothing) {
  fail_to_capture_a_copy(kPool, 8_MiB);
  pool.release_cached();
  EXPECT_EQ(pinned(), 0);
}

TEST_F(PinnedCapturesTest, TheFilterOfAFailedCaptureIsNotCalledAgain) {
  fail_to_capture_a_copy(kPool, 8_MiB);
  const int calls = filter_calls;
  gpu.begin_capture(compute);
  pin_and_free(4_MiB, {compute});
  gpu.end_capture(compute);
  EXPECT_EQ(filter_calls, calls);
}

TEST_F(PinnedCapturesTest, AFailedCaptureNeitherEndsNorProlongsASharedPool) {
  fail_to_capture_a_copy(kPool, 4_MiB);
  const Range captured = capture_a_copy(kPool, 8_MiB);
  pool.release_cached();
  EXPECT_EQ(pinned(), captured.size);
  pool.captures().release(kPool);
  EXPECT_EQ(kept(), 0);
}

TEST_F(PinnedCapturesTest, AFailedCaptureThatIsEndedAndReleasedLaterCountsOnce) {
  capture_a_copy(kPool, 8_MiB);
  fail_to_capture_a_copy(kPool, 4_MiB);
  pool.release_cached();
  pool.captures().end(kPool);
  pool.captures().release(kPool);
  EXPECT_GE(kept(), 8_MiB);
  pool.captures().release(kPool);
  EXPECT_EQ(kept(), 0);
}

TEST_F(PinnedCapturesTest, AnotherThreadDoesNotTakeACaptureThatIsEndingForAFailedOne) {
  begin(kPool, copy);
  pin_and_free(8_MiB, {copy});
  end_capture(kPool, copy);
  std::jthread([&] { pool.release_cached(); }).join();
  pool.captures().end(kPool);
  EXPECT_EQ(kept(), 8_MiB);
}

}  // namespace
}  // namespace keel
