#include "tests/support/allocator_test.h"
#include "tests/support/expectations.h"
#include "tests/support/sleeper.h"

namespace keel {
namespace {

class SpillTest : public AllocatorTest {
 protected:
  static constexpr std::size_t kLimit = 512_MiB;
  static constexpr std::size_t kSpill = 256_MiB;

  SpillTest() : AllocatorTest(kUsual, {.make_pool = PagedPool::factory(), .spill = kSpill}) {
    allocator.set_limit(kLimit);
  }

  /// The host's pages that blocks lie in. The GPU's count must match, with the idle ones.
  std::size_t spilled() {
    const Statistics now = allocator.monitor().statistics();
    EXPECT_EQ(now.spilled_bytes.current(), gpu.host_page_bytes());
    return now.spilled_bytes.current() - now.idle_spilled_bytes;
  }
};

TEST_F(SpillTest, OnlyWhatTheGpuLacksGoesToTheHost) {
  allocate(256_MiB);
  use_and_free(128_MiB, copy);
  EXPECT_EQ(allocator.monitor().statistics().totals.spills, 0);
  allocate(320_MiB);
  EXPECT_EQ(reserved(), kLimit);
  EXPECT_EQ(spilled(), 64_MiB);
  EXPECT_EQ(allocator.monitor().statistics().totals.spills, 1);
  EXPECT_EQ(spills_told, 1);
}

TEST_F(SpillTest, IdlePagesOfTheOtherSizeAreUsedFirst) {
  std::vector<Range> small;
  small.reserve(32);
  for (int i = 0; i < 32; ++i) small.push_back(allocate(1_MiB));
  allocate(kLimit - 32_MiB);
  for (const Range& block : small) free(block);
  allocate(32_MiB);
  EXPECT_EQ(spilled(), 0);
}

TEST_F(SpillTest, HostPagesOutlastTheirBlocksUntilTheCacheIsEmptied) {
  allocate(kLimit);
  const Range first = allocate(64_MiB);
  const Range second = allocate(32_MiB);
  const Range small = allocate(100);
  EXPECT_EQ(spilled(), 98_MiB);
  const std::size_t waits = gpu.count(Call::wait);
  for (const Range& block : {first, second, small}) {
    launch(compute, block);
    free(block);
  }
  EXPECT_EQ(spilled(), 0);
  EXPECT_EQ(gpu.host_page_bytes(), 98_MiB);
  EXPECT_EQ(gpu.count(Call::wait), waits);
  allocator.empty_cache();
  EXPECT_EQ(gpu.host_page_bytes(), 0);
  EXPECT_EQ(allocator.monitor().statistics().spilled_bytes.peak(), 98_MiB);
}

TEST_F(SpillTest, APeakThatRecursNeitherWaitsNorMaps) {
  allocate(300_MiB);
  const auto step = [&] {
    const Range activations = allocate(100_MiB);
    const Range logits = allocate(200_MiB);
    use_and_free(90_MiB, compute);
    EXPECT_LE(spilled(), 690_MiB - kLimit + 3 * kPage);
    launch(compute, logits);
    free(logits);
    free(activations);
  };
  const auto calls = [&] {
    return gpu.count(Call::wait) + gpu.count(Call::create_host_page) + gpu.count(Call::map);
  };
  for (int i = 0; i < 3; ++i) step();
  const std::size_t before = calls();
  for (int i = 0; i < 10; ++i) step();
  EXPECT_EQ(calls(), before);
}

TEST_F(SpillTest, IdlePagesOfTheGpuComeBeforeThoseOfTheHost) {
  allocate(kLimit - 128_MiB);
  const Range filler = allocate(128_MiB);
  use_and_free(kSpill, compute);
  free(filler);
  allocate(160_MiB);
  EXPECT_EQ(spilled(), 32_MiB);
}

TEST_F(SpillTest, AnotherStreamGetsHostPagesOnlyAfterTheirWork) {
  allocate(kLimit);
  const Range first = use_and_free(kSpill / 2, copy);
  EXPECT_FALSE(share_memory(use_and_free(kSpill / 2, compute), first));
  gpu.finish(copy);
  allocate(kSpill);
  EXPECT_EQ(spilled(), kSpill);
}

TEST_F(SpillTest, MuchIdleMemoryOnTheGpuIsWorthAWaitAlsoAfterASpill) {
  std::vector<Range> small(64);
  for (Range& block : small) block = allocate(1_MiB);
  const Range large = allocate(64_MiB);
  allocate(kLimit - 128_MiB);
  use_and_free(64_MiB, compute);
  for (const Range& block : small) free(block);
  free(large);
  allocate(128_MiB);
  EXPECT_EQ(spilled(), 0);
}

TEST_F(SpillTest, AfterAPeakAnyStreamOrPoolGetsTheGpusIdlePages) {
  use_and_free(kLimit + kPage, compute);
  gpu.finish(compute);
  for (int i = 0; i < 100; ++i) allocate(512_KiB, copy);
  EXPECT_EQ(spilled(), 0);
  in_pool({0, 1}, [&] { return allocate(kPage); });
  EXPECT_EQ(spilled(), 0);
}

TEST_F(SpillTest, ADestroyedGraphsMemoryIsUsedAlsoAfterASpill) {
  const PoolId graph{1, 0};
  begin_capture(graph, copy);
  use_and_free(128_MiB, copy);
  end_capture(graph, copy);
  allocate(kLimit - 128_MiB);
  use_and_free(128_MiB, compute);
  allocator.mem_pools().release(graph);
  allocate(128_MiB);
  EXPECT_EQ(spilled(), 0);
}

TEST_F(SpillTest, RoomOnAHostPageIsPassedOverOnceTheGpuHasSome) {
  const Range filler = allocate(kLimit);
  const Range on_host = allocate(2_MiB);
  free(filler);
  EXPECT_TRUE(share_memory(allocate(2_MiB), filler));
  free(on_host);
  EXPECT_EQ(spilled(), 0);
  EXPECT_EQ(reserved(), kLimit) << "freeing a spilled block must not cost the GPU's cache";
}

TEST_F(SpillTest, ABlockMayBeLargerThanTheGpuButNotThanBoth) {
  EXPECT_THROW(allocate(kLimit + kSpill + 1), OutOfMemory);
  allocate(kLimit + kSpill - kPage);
  EXPECT_TRUE(throws<OutOfMemory>([&] { allocate(kPage + 1); },
                                  "240.00 MiB has spilled to the host, where 256.00 MiB may."));
  EXPECT_EQ(spilled(), kSpill - kPage);
}

TEST_F(SpillTest, AHostThatHasNoRoomKeepsNothing) {
  gpu.inject(Call::create_host_page, Failure::error, 2);
  EXPECT_THROW(allocate(kLimit + 64_MiB), DriverError);
  EXPECT_EQ(reserved() + spilled(), 0);
}

TEST_F(SpillTest, SpillRoomIsNeverOfferedForWorkspaces) {
  allocate(kLimit - 64_MiB);
  EXPECT_EQ(allocator.monitor().largest_available(), 64_MiB);
  allocate(65_MiB);
  EXPECT_EQ(allocator.monitor().largest_available(), 0);
}

TEST_F(SpillTest, AFullGpuKeepsSomeRoomForCuda) {
  allocator.set_limit(kGpu);
  EXPECT_EQ(allocator.monitor().largest_available(), kGpu - kSpill / 4);
  allocate(kGpu);
  EXPECT_EQ(gpu.memory_info(0).free, kSpill / 4);
}

TEST_F(SpillTest, AWakeMayTakeTheRoomThatIsKeptForCuda) {
  allocator.set_limit(kGpu);
  Sleeper program(gpu, allocator);
  program.allocate(kGpu, Tag::none, compute);
  ASSERT_TRUE(gpu.allocate_segment(0, 32_MiB));
  program.sleep({Tag::none}, /*keep=*/true);
  program.wake({Tag::none});
  EXPECT_TRUE(program.is_intact());
}

TEST_F(SpillTest, PlansAreEvictedOnlyWhenSpillingDoesNotHelp) {
  int reclaims = 0;
  reclaim = [&] { ++reclaims; };
  allocate(kLimit + kSpill);
  EXPECT_EQ(reclaims, 0);
  EXPECT_THROW(allocate(1), OutOfMemory);
  EXPECT_EQ(reclaims, 1);
}

TEST_F(SpillTest, AGraphKeepsItsHostPagesUntilItIsReleased) {
  const PoolId graph{1, 0};
  allocate(kLimit);
  begin_capture(graph, copy);
  const Range temporary = use_and_free(32_MiB, copy);
  EXPECT_EQ(use_and_free(32_MiB, copy), temporary);
  end_capture(graph, copy);
  allocator.empty_cache();
  EXPECT_EQ(spilled(), 32_MiB);
  allocator.mem_pools().release(graph);
  allocator.empty_cache();
  EXPECT_EQ(spilled(), 0);
}

TEST_F(SpillTest, ASpilledBlockSleepsButIsNotExported) {
  Sleeper program(gpu, allocator);
  const Address block = program.allocate(kLimit + 32_MiB, Tag::none, compute).range.start;
  EXPECT_TRUE(throws<InvalidArgument>([&] { allocator.share(block, {}); }, "spilled"));
  for (const bool keep : {true, false}) {
    program.sleep({Tag::none}, keep);
    EXPECT_EQ(reserved(), 0);
    program.wake({Tag::none});
    EXPECT_TRUE(program.is_intact());
  }
}

TEST(SpillSupportTest, AGpuWithoutHostPagesSaysSo) {
  SimulatedDriver gpu({.has_host_pages = false});
  EventManager events(gpu, 0, Log(), EventManager::Polling::manual);
  const Policy policy{.make_pool = PagedPool::factory(), .spill = 1_GiB};
  EXPECT_TRUE(
      throws<InvalidArgument>([&] { DeviceAllocator(gpu, 0, events, policy); }, "Remove spill"));
}

}  // namespace
}  // namespace keel
