#include <future>

#include "tests/support/allocator_test.h"
#include "tests/support/expectations.h"
#include "tests/support/sleeper.h"

namespace keel {
namespace {

constexpr Tag kWeights{2};
constexpr Tag kCache{3};
constexpr bool kKeep = true;
constexpr bool kDrop = false;

class SleepTest : public AllocatorTest {
 protected:
  using AllocatorTest::AllocatorTest;

  Sleeper::Block& make(std::size_t size, Tag tag) { return program.allocate(size, tag, compute); }
  TagStatistics figures(Tag tag) { return allocator.sleep_controller().tag_statistics()[tag]; }
  /// A block of 128 MiB on aliases of the holes between others.
  Sleeper::Block& make_scattered(Tag tag) {
    std::vector<Sleeper::Block*> holes;
    for (int i = 0; i < 4; ++i) {
      holes.push_back(&make(32_MiB, tag));
      make(32_MiB, tag);
    }
    for (Sleeper::Block* hole : holes) program.free(*hole);
    Sleeper::Block& block = make(128_MiB, tag);
    EXPECT_EQ(reserved(), 256_MiB);
    return block;
  }

  Sleeper program{gpu, allocator};
};

TEST_F(SleepTest, AllMemoryGoesBackAndReturnsWithItsContents) {
  make_scattered(Tag::none);
  make(1000, Tag::none);
  program.allocate(5_MiB, kWeights, copy);
  const std::size_t before = reserved();
  program.sleep({Tag::none, kWeights}, kKeep);
  EXPECT_EQ(reserved(), 0);
  EXPECT_EQ(gpu.mapping_count(), 0);
  EXPECT_EQ(allocator.monitor().statistics().asleep_bytes, before);
  program.wake({Tag::none, kWeights});
  EXPECT_TRUE(program.is_intact());
  EXPECT_EQ(reserved(), before);
  EXPECT_EQ(allocator.monitor().statistics().asleep_bytes, 0);
}

TEST_F(SleepTest, OneTagIsDroppedAndAnotherSavedWhileTheRestStaysAwake) {
  for (const std::size_t size : {std::size_t{100}, 3_MiB, 20_MiB}) {
    for (const Tag tag : {kWeights, kCache, Tag::none}) make(size, tag);
  }
  program.sleep({kCache}, kDrop);
  program.sleep({kWeights}, kKeep);
  EXPECT_TRUE(program.is_intact());
  EXPECT_EQ(reserved(), 34_MiB);
  const std::size_t small_blocks = 3_MiB + 512;
  EXPECT_EQ(gpu.pinned_bytes(), 34_MiB + small_blocks);
  const std::size_t allocated = 23_MiB + 512;
  const auto as_tuple = [](TagStatistics tag) {
    return std::tuple(tag.state, tag.allocated, tag.reserved, tag.asleep, tag.host);
  };
  EXPECT_EQ(as_tuple(figures(kCache)),
            as_tuple({TagState::dropped, allocated, 0, 34_MiB, small_blocks}));
  EXPECT_EQ(as_tuple(figures(kWeights)), as_tuple({TagState::saved, allocated, 0, 34_MiB, 34_MiB}));
  EXPECT_EQ(as_tuple(figures(Tag::none)), as_tuple({TagState::awake, allocated, 34_MiB, 0, 0}));

  program.wake({kWeights});
  EXPECT_EQ(figures(kCache).state, TagState::dropped);
  program.wake({kCache});
  EXPECT_TRUE(program.is_intact());
}

TEST_F(SleepTest, ALibrarysSmallStateSurvivesBetweenTheBlocksThatAreDropped) {
  const Range cache = make(27_MiB, kCache).range;
  const Sleeper::Block& state = make(7_MiB, kCache);  // It crosses into the next page.
  make(30_MiB, kCache);
  const std::vector<SimulatedBytes::Run> before = gpu.contents(state.range);
  program.sleep({kCache}, kDrop);
  EXPECT_EQ(reserved(), 0);
  EXPECT_EQ(gpu.pinned_bytes(), 7_MiB);
  program.wake({kCache});
  EXPECT_EQ(gpu.contents(state.range), before);
  EXPECT_EQ(gpu.contents(cache), (std::vector<SimulatedBytes::Run>{{27_MiB, std::byte{0}}}));
}

TEST_F(SleepTest, IdlePagesPassBetweenTags) {
  program.free(make(400_MiB, kWeights));
  make(400_MiB, kCache);
  EXPECT_EQ(reserved(), 400_MiB);
  program.sleep({kWeights}, kDrop);
  EXPECT_EQ(reserved(), 400_MiB);
  EXPECT_TRUE(program.is_intact());
}

TEST_F(SleepTest, ATaggedHitMakesNoDriverCall) {
  program.free(make(3_MiB, kCache));
  const std::size_t calls = gpu.count_all();
  program.free(make(3_MiB, kCache));
  EXPECT_EQ(gpu.count_all(), calls);
}

TEST_F(SleepTest, WhatIsAsleepIsNotDroppedByALaterSleep) {
  make(20_MiB, kWeights);
  program.sleep({kWeights}, kKeep);
  program.sleep({kWeights, kCache}, kDrop);
  EXPECT_EQ(figures(kWeights).state, TagState::saved);
  make(20_MiB, kWeights);
  program.sleep({kWeights}, kDrop);
  EXPECT_EQ(figures(kWeights).state, TagState::dropped);
  program.wake({kWeights, kCache});
  EXPECT_TRUE(program.is_intact());
}

TEST_F(SleepTest, NewBlocksOfASleepingTagAreAwakeAndCauseNoFragmentation) {
  Sleeper::Block& small = make(512, Tag::none);
  make(512, Tag::none);
  make(600_MiB, Tag::none);
  program.sleep({Tag::none}, kKeep);
  program.free(small);
  program.free(make(512, Tag::none));
  allocator.empty_cache();
  make_scattered(Tag::none);
}

TEST_F(SleepTest, BlocksFreedInTheirSleepAreNotWoken) {
  Sleeper::Block& scattered = make_scattered(kCache);
  program.sleep({kCache}, kKeep);
  program.free(scattered);
  EXPECT_EQ(allocator.monitor().largest_available(), kGpu);
  program.wake({kCache});
  EXPECT_EQ(reserved(), 128_MiB);
  EXPECT_TRUE(program.is_intact());
}

TEST_F(SleepTest, TheHostBufferServesAgainGrowsAndGoesWhenAsked) {
  make(48_MiB, kWeights);
  make(512, kWeights);
  for (const std::size_t allocations : {1, 1, 2}) {
    for (const std::size_t size : {32_MiB, 1_MiB, 1_MiB}) {
      if (allocations == 2) make(size, kWeights);
    }
    program.sleep({kWeights}, kKeep);
    EXPECT_EQ(gpu.count(Call::allocate_pinned), allocations);
    program.wake({kWeights});
    EXPECT_TRUE(program.is_intact());
  }
  EXPECT_EQ(gpu.pinned_bytes(), reserved());
  program.wake({kWeights}, /*release_host=*/true);
  EXPECT_EQ(gpu.pinned_bytes(), 0);
}

TEST_F(SleepTest, AWakeThatDoesNotFitLosesNothingAndHoldsNothing) {
  make(300_MiB, kWeights);
  make(300_MiB, kCache);
  program.sleep({kWeights, kCache}, kKeep);
  Sleeper::Block& rival = make(512_MiB, Tag::none);
  EXPECT_TRUE(throws<OutOfMemory>([&] { program.wake({kWeights, kCache}, true); }, "still asleep"));
  EXPECT_EQ(reserved(), 512_MiB);
  EXPECT_TRUE(throws<OutOfMemory>([&] { make(600_MiB, Tag::none); }, "608.00 MiB is asleep"));
  program.free(rival);
  allocator.set_limit(500_MiB);
  EXPECT_THROW(program.wake({kWeights, kCache}), OutOfMemory);
  allocator.set_limit(kGpu);
  program.wake({kWeights, kCache});
  EXPECT_TRUE(program.is_intact());
}

TEST_F(SleepTest, ASleepThatTheHostHasNoRoomForChangesNothing) {
  make(20_MiB, kWeights);
  make(20_MiB, kCache);
  gpu.inject(Call::allocate_pinned, Failure::out_of_memory, 1);
  EXPECT_TRUE(throws<OutOfMemory>([&] { program.sleep({kWeights, kCache}, kKeep); }, "host"));
  EXPECT_EQ(figures(kWeights).state, TagState::awake);
  EXPECT_TRUE(program.is_intact());
  program.sleep({kWeights, kCache}, kKeep);
  EXPECT_EQ(reserved(), 0);
}

TEST_F(SleepTest, APreparedSleepNeedsNoMoreOfTheHost) {
  make_scattered(kWeights);
  allocator.sleep_controller().prepare_to_save({kWeights}, kKeep, {});
  EXPECT_TRUE(program.is_intact());
  gpu.inject(Call::allocate_pinned, Failure::out_of_memory);
  program.sleep({kWeights}, kKeep);
  EXPECT_EQ(reserved(), 0);
}

TEST_F(SleepTest, AGraphsFreeMemoryIsSavedAndBackedAgain) {
  const PoolId graph{1, 0};
  begin_capture(graph, copy);
  const Range temporary{allocator.allocate(40_MiB, copy, kCache), 40_MiB};
  const PoolCheckpoint checkpoint = allocator.mem_pools().checkpoint(graph);
  allocator.free(temporary.start);
  EXPECT_TRUE(throws<Error>([&] { program.sleep({kCache}, kKeep); }, "being captured"));
  end_capture(graph, copy);
  gpu.write(temporary, std::byte{7});

  program.sleep({kCache}, kKeep);
  EXPECT_EQ(reserved(), 0);
  allocator.empty_cache();
  allocator.mem_pools().restore(checkpoint);
  EXPECT_EQ(figures(kCache).allocated, 40_MiB);
  program.wake({kCache});
  EXPECT_EQ(gpu.contents(temporary), (std::vector<SimulatedBytes::Run>{{40_MiB, std::byte{7}}}));

  allocator.free(temporary.start);
  program.sleep({kCache}, kDrop);
  allocator.mem_pools().release(graph);
  program.wake({kCache});
  EXPECT_EQ(reserved(), 0);
}

TEST_F(SleepTest, AResidentBlockStaysWhileItsNeighboursAreDropped) {
  make(8_MiB, kCache);
  const Address workspace = make(32_MiB, kCache).range.start;
  make(104_MiB, kCache);
  program.sleep({kCache}, kDrop, {&workspace, 1});
  EXPECT_EQ(reserved(), 48_MiB);
  EXPECT_TRUE(program.is_intact());
  program.wake({kCache});
  EXPECT_TRUE(program.is_intact());
}

TEST_F(SleepTest, PeersGetTheirAccessBack) {
  const Range block = make_scattered(kCache).range;
  allocator.add_peer(1);
  program.sleep({kCache}, kDrop);
  program.wake({kCache});
  EXPECT_TRUE(gpu.peer_can_access(0, block, 1));
}

TEST_F(SleepTest, ExportedMemoryIsRefusedAndSleepingMemoryIsNotExported) {
  const auto token = [] { return std::make_shared<int>(); };
  Sleeper::Block& exported = make(3_MiB, kWeights);
  const Address other = make(3_MiB, kCache).range.start;
  allocator.share(exported.range.start, token);
  EXPECT_EQ(allocator.sleep_controller().why_tag_cannot_sleep(kCache), "");
  EXPECT_TRUE(throws<Error>([&] { program.sleep({kWeights, kCache}, kDrop); }, "was exported"));
  EXPECT_TRUE(program.is_intact());
  program.free(exported);
  program.sleep({kWeights, kCache}, kDrop);
  EXPECT_TRUE(throws<InvalidArgument>([&] { allocator.share(other, token); }, "asleep"));
}

TEST_F(SleepTest, ARegisteredPoolAndSegmentsAreRefused) {
  const PoolId registered{0, 1};
  const PoolId unsplit{0, 2};
  for (const PoolId& pool : {registered, unsplit}) allocator.mem_pools().retain(pool);
  allocator.mem_pools().set_no_split(unsplit);
  in_pool(registered, [&] { program.free(make(3_MiB, kWeights)); });
  in_pool(unsplit, [&] { make(3_MiB, kCache); });
  allocator.monitor().snapshot(registered, false);
  EXPECT_EQ(allocator.sleep_controller().why_tag_cannot_sleep(kWeights), "");

  allocator.monitor().attach_tracker([](const History::Entry&) {});
  allocator.monitor().snapshot(registered, false);
  EXPECT_TRUE(throws<Error>([&] { program.sleep({kWeights}, kKeep); }, "registered with NCCL"));
  EXPECT_TRUE(throws<Error>([&] { program.sleep({kCache}, kKeep); }, "not on Keel's pages"));
  EXPECT_EQ(allocator.sleep_controller().why_tag_cannot_sleep(Tag::none), "");
}

TEST_F(SleepTest, OtherThreadsWorkOnMeanwhile) {
  make_scattered(kWeights);
  std::atomic<bool> done = false;
  auto worker = std::async(std::launch::async, [&] {
    Sleeper other(gpu, allocator);
    for (std::size_t i = 0; !done; ++i) {
      other.allocate((1 + i % 40) * 900_KiB, i % 2 == 0 ? kCache : Tag::none, copy);
      if (i >= 4) other.free(other.blocks().front());
      if (i % 7 == 0) allocator.empty_cache();
      EXPECT_TRUE(other.is_intact());
    }
  });
  for (int round = 0; round < 100; ++round) {
    program.sleep({kWeights}, kKeep);
    program.wake({kWeights}, round % 3 == 0);
  }
  done = true;
  worker.get();
  EXPECT_TRUE(program.is_intact());
}

using CannotSleepTest = EachStrategyTest;
INSTANTIATE_TEST_SUITE_P(WithoutPages, CannotSleepTest,
                         testing::Values(Tested::segments, Tested::round, Tested::unpooled));

TEST_P(CannotSleepTest, TagsAreCountedButSleepIsRefused) {
  const Address block = allocator.allocate(4_MiB, compute, kCache);
  EXPECT_EQ(allocator.sleep_controller().tag_statistics()[kCache].allocated, 4_MiB);
  EXPECT_TRUE(throws<Error>([&] { allocator.sleep_controller().sleep({kCache}, kKeep); },
                            "virtual memory"));
  allocator.free(block);
}

}  // namespace
}  // namespace keel
