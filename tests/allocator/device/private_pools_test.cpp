// Graphs, pools and checkpoints, under every strategy.
#include <chrono>
#include <future>
#include <thread>

#include "tests/support/allocator_test.h"
#include "tests/support/expectations.h"

namespace keel {
namespace {

constexpr PoolId kGraph{1, 0};
constexpr PoolId kPool{0, 1};

class PrivatePoolTest : public EachStrategyTest {
 protected:
  /// Returns a temporary that the graph's replays go on using.
  Range capture_temporary(std::size_t size) {
    begin_capture(kGraph, copy);
    const Range temporary = use_and_free(size, copy);
    end_capture(kGraph, copy);
    return temporary;
  }
  void restore(const PoolCheckpoint& checkpoint, std::vector<Address> expect_freed) {
    std::ranges::sort(expect_freed);
    EXPECT_EQ(allocator.mem_pools().restore(checkpoint), expect_freed);
  }
};

TEST_P(PrivatePoolTest, AGraphsFreeMemoryIsNeitherLentNorReturned) {
  const Range temporary = capture_temporary(512_MiB);
  allocator.mem_pools().set_use_on_oom(kGraph, true);
  allocator.empty_cache();
  EXPECT_FALSE(share_memory(temporary, allocate(256_MiB, copy)));
  EXPECT_TRUE(throws<OutOfMemory>([&] { allocate(512_MiB, copy); }, "512.00 MiB kept for graphs"));
  EXPECT_EQ(allocator.monitor().largest_available(), 256_MiB);
  launch(compute, temporary);
}

TEST_P(PrivatePoolTest, ASecondCaptureSharesThePoolUntilBothAreReleased) {
  const Range first = capture_temporary(64_MiB);
  EXPECT_EQ(capture_temporary(64_MiB).start, first.start);
  EXPECT_EQ(allocator.mem_pools().use_count(kGraph), 2);
  allocator.mem_pools().release(kGraph);
  allocator.empty_cache();
  EXPECT_EQ(reserved(), 64_MiB);
  launch(gpu.create_stream(), first);  // A replay, on a stream that Keel has never seen.
  allocator.mem_pools().release(kGraph);
  allocate(kGpu);
  EXPECT_THROW(allocator.mem_pools().use_count(kGraph), InvalidArgument);
}

TEST_P(PrivatePoolTest, ABlockOutlivesItsPool) {
  const Range block = in_pool(kPool, [&] { return allocate(64_MiB); });
  allocator.empty_cache(kPool);
  launch(compute, block);
  free(block);
  allocator.empty_cache();
  EXPECT_EQ(reserved(), 0);
}

TEST_P(PrivatePoolTest, NothingThatACaptureForbidsIsDoneDuringIt) {
  use_and_free(64_MiB, compute);
  const Range recorded = allocate(64_MiB);
  allocator.record_stream(recorded.start, copy, events);
  begin_capture(kGraph, copy);
  free(recorded);
  const Range outside = allocate(128_MiB);
  allocator.empty_cache();
  allocator.monitor().process_events();
  EXPECT_THROW(allocate(kGpu, copy), OutOfMemory);
  EXPECT_FALSE(allocator.synchronize());
  end_capture(kGraph, copy);
  free(outside);
  allocator.empty_cache();
  EXPECT_EQ(reserved(), 0);
}

TEST_P(PrivatePoolTest, OtherThreadsLeaveStreamsAloneFromJustBeforeACapture) {
  use_and_free(64_MiB, copy);
  allocator.mem_pools().begin_routing(
      kGraph, [](StreamId) { return false; }, copy);
  const std::size_t calls =
      gpu.count(Call::query) + gpu.count(Call::query_stream) + gpu.count(Call::wait);
  std::async(std::launch::async, [&] {
    allocate(64_MiB);
    allocator.empty_cache();
  }).get();
  EXPECT_EQ(gpu.count(Call::query) + gpu.count(Call::query_stream) + gpu.count(Call::wait), calls);
  allocator.mem_pools().end_routing(kGraph);
}

TEST_P(PrivatePoolTest, ARouteThatPyTorchAbandonsWithAFailedCaptureEnds) {
  begin_capture(kGraph, copy);
  use_and_free(64_MiB, copy);
  gpu.end_capture(copy);
  allocator.empty_cache();
  EXPECT_EQ(reserved(), 0);
}

TEST_P(PrivatePoolTest, ARouteWhoseCaptureFailedAtOnceEndsButOneForAnotherStreamDoesNot) {
  allocator.mem_pools().begin_routing(
      kPool, [&](StreamId id) { return id == copy.id; }, compute);
  allocate(1, copy);
  begin_capture(kGraph, copy);
  gpu.end_capture(copy);
  gpu.pass_time(std::chrono::minutes(1));
  EXPECT_EQ(allocator.mem_pools().use_count(kGraph), 0);
  EXPECT_EQ(allocator.mem_pools().use_count(kPool), 1);
}

TEST_P(PrivatePoolTest, APoolThatIsReleasedUnderAnAllocationStaysForItsBlock) {
  allocator.mem_pools().begin_routing(
      kPool, [](StreamId) { return true; }, compute);
  on_miss = [&] {
    allocator.mem_pools().end_routing(kPool);
    allocator.mem_pools().release(kPool);
    allocator.empty_cache();
  };
  use_and_free(64_MiB, compute);
  allocator.empty_cache();
  EXPECT_EQ(reserved(), 0);
}

TEST_P(PrivatePoolTest, AFailedCaptureThatIsEndedLateIsReleasedOnlyOnce) {
  capture_temporary(64_MiB);
  begin_capture(kGraph, copy);
  use_and_free(1, copy);
  gpu.end_capture(copy);
  EXPECT_EQ(allocator.mem_pools().use_count(kGraph), 1);
  allocator.mem_pools().end_routing(kGraph);
  allocator.mem_pools().release(kGraph);
  EXPECT_EQ(allocator.mem_pools().use_count(kGraph), 1);
}

TEST_P(PrivatePoolTest, RoutingIsNotCapturingSoAFullGpuIsStillRecovered) {
  use_and_free(800_MiB, compute);
  allocator.mem_pools().retain(kPool);
  in_pool(kPool, [&] {
    use_and_free(600_MiB, copy);
    allocate(700_MiB);
  });
  EXPECT_EQ(allocator.mem_pools().live_blocks(kPool).size(), 1);
}

TEST_P(PrivatePoolTest, TheNewestRouteWins) {
  in_pool(kGraph, [&] {
    in_pool(kPool, [&] { allocate(1); });
    EXPECT_EQ(allocator.mem_pools().live_blocks(kGraph).size(), 0);
    allocate(1);
  });
  EXPECT_EQ(allocator.mem_pools().live_blocks(kPool).size(), 1);
  EXPECT_EQ(allocator.mem_pools().live_blocks(kGraph).size(), 1);
}

TEST_P(PrivatePoolTest, OnlyAPoolThatOffersItLendsOnAFullGpu) {
  allocator.mem_pools().retain(kPool);
  const Range idle = in_pool(kPool, [&] { return use_and_free(800_MiB, compute); });
  EXPECT_THROW(allocate(400_MiB), OutOfMemory);
  allocator.mem_pools().set_use_on_oom(kPool, true);
  EXPECT_FALSE(share_memory(idle, allocate(64_MiB)));
  EXPECT_TRUE(share_memory(idle, allocate(400_MiB)));
}

TEST_P(PrivatePoolTest, ACheckpointComesBackAtTheSameAddressesAnyNumberOfTimes) {
  allocator.mem_pools().retain(kPool);
  const auto make = [&](std::size_t size) {
    return in_pool(kPool, [&] { return allocator.allocate(size, compute); });
  };
  const Address gap = make(3_MiB);
  const std::vector<Address> saved = {make(5_MiB), make(1000), make(40_MiB)};
  allocator.free(gap);
  const PoolCheckpoint checkpoint = allocator.mem_pools().checkpoint(kPool);
  restore(checkpoint, saved);
  for (std::size_t round = 1; round <= 3; ++round) {
    for (const Address block : saved) EXPECT_GT(allocator.free(block), 0);
    const Address other = make(round * 20_MiB);
    gpu.launch(copy, other, 1);
    allocator.record_stream(other, copy, events);
    allocator.empty_cache();
    restore(checkpoint, {other});
    EXPECT_TRUE(gpu.is_idle(copy));
    EXPECT_EQ(allocator.monitor().statistics().requested_bytes.current(), 45_MiB + 1000);
  }
  allocator.mem_pools().release(kPool);
  allocator.mem_pools().retain(kPool);
  EXPECT_TRUE(
      throws<InvalidArgument>([&] { allocator.mem_pools().restore(checkpoint); }, "released"));
}

TEST_P(PrivatePoolTest, APoolsOwnAllocatorGivesItsSegmentsAndMayCallKeel) {
  std::vector<std::size_t> sizes;
  SegmentPool::Source source = SegmentPool::Source::of_driver(gpu, 0);
  source.allocate = [&, inner = source.allocate](std::size_t size, Stream stream) {
    allocator.monitor().statistics();
    sizes.push_back(size);
    return inner(size, stream);
  };
  allocator.mem_pools().retain(kPool, source);
  in_pool(kPool, [&] {
    for (const std::size_t size : {1_KiB, 2_KiB, 3_MiB, 41_MiB}) use_and_free(size, compute);
  });
  EXPECT_EQ(sizes, (std::vector{2_MiB, 20_MiB, 42_MiB}));
  EXPECT_THROW(in_pool(kPool, [&] { allocate(kGpu - 2_MiB); }), OutOfMemory);
  allocator.empty_cache();
  EXPECT_EQ(reserved(), 64_MiB);
  allocator.mem_pools().release(kPool);
  allocator.empty_cache(kPool);
  EXPECT_EQ(reserved(), 0);
}

TEST_P(PrivatePoolTest, WithNoSplitEachBlockHasItsOwnSegment) {
  allocator.mem_pools().retain(kPool);
  allocator.mem_pools().set_no_split(kPool);
  in_pool(kPool, [&] {
    allocate(4_MiB);
    use_and_free(4_MiB, compute);
    allocate(2_MiB);
  });
  EXPECT_EQ(reserved(), 40_MiB);
  EXPECT_THROW(allocator.mem_pools().set_no_split(kPool), InvalidArgument);
}

KEEL_FOR_EACH_STRATEGY(PrivatePoolTest);

using PagedPrivatePoolTest = AllocatorTest;

TEST_F(PagedPrivatePoolTest, ACaptureThatWaitsToStartGoesBeforeLaterCallsThatExcludeIt) {
  std::future<void> capture;
  EXPECT_TRUE(allocator.unless_capturing([&] {
    capture = std::async(std::launch::async, [this] { begin_capture(kGraph, copy); });
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
    while (allocator.unless_capturing([] {})) {
      ASSERT_LT(std::chrono::steady_clock::now(), deadline);
      std::this_thread::yield();
    }
    EXPECT_FALSE(gpu.is_capturing(copy));
  }));
  capture.get();
  end_capture(kGraph, copy);
  EXPECT_TRUE(allocator.unless_capturing([] {}));
}

TEST_F(PagedPrivatePoolTest, ACaptureGrowsInPlaceAndTakesWhatTheDefaultPoolHasCached) {
  use_and_free(800_MiB, compute);
  gpu.finish(compute);
  begin_capture(kGraph, copy);
  const Address first = use_and_free(600_MiB, copy).start;
  EXPECT_EQ(allocate(704_MiB, copy).start, first);
  end_capture(kGraph, copy);
  EXPECT_EQ(reserved(), 704_MiB);
}

}  // namespace
}  // namespace keel
