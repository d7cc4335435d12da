// Seeded random programs: 1.2 million operations on pages and segments, and 150,000 under each
// of the other strategies.
#include <thread>

#include "tests/support/allocator_test.h"
#include "tests/support/random_program.h"

namespace keel {
namespace {

constexpr int kSeeds = 12;
constexpr int kSteps = 150000;

Tested strategy_of(int seed) {
  if (seed >= 8)
    return std::array{Tested::round, Tested::naive, Tested::unpooled, Tested::guard}.at(seed - 8);
  return seed % 4 == 3 ? Tested::segments : Tested::paged;
}

class RandomProgramTest : public testing::WithParamInterface<int>, public AllocatorTest {
 protected:
  RandomProgramTest()
      : AllocatorTest(gpus_for(strategy_of(GetParam())), policy_for(strategy_of(GetParam()))) {}

  /// Follows the history, as PyTorch's viewer does, to the addresses that should be in segments.
  void track_segments() {
    allocator.monitor().attach_tracker([mapped = mapped_](const History::Entry& entry) {
      using Action = History::Action;
      if (entry.action == Action::pages_mapped || entry.action == Action::segment_allocated) {
        mapped->add({entry.address, entry.size});
      } else if (entry.action == Action::pages_unmapped || entry.action == Action::segment_freed) {
        mapped->remove({entry.address, entry.size});
      }
    });
  }

  void expect_snapshot_to_match_history_and_statistics() {
    gpu.cancel_injections();
    const Snapshot snapshot = allocator.monitor().snapshot(std::nullopt, false);
    FreeRanges listed;
    Statistics sums;
    for (const auto& [segment, pool, where, blocks] : snapshot.segments) {
      listed.add(segment.addresses);
      for (const Snapshot::BlockInfo& block : blocks) {
        sums.reserved_bytes.add(segment.size_class, block.size);
        if (block.state != Snapshot::BlockInfo::State::live) continue;
        sums.requested_bytes.add(segment.size_class, block.requested);
      }
    }
    const Statistics now = allocator.monitor().statistics();
    for (const SizeClass kind : {SizeClass::small, SizeClass::large}) {
      ASSERT_EQ(sums.reserved_bytes.of(kind).current, now.reserved_bytes.of(kind).current);
      ASSERT_EQ(sums.requested_bytes.of(kind).current, now.requested_bytes.of(kind).current);
    }
    ASSERT_EQ(listed.at_least(1), mapped_->at_least(1));
  }

 private:
  const std::shared_ptr<FreeRanges> mapped_ = std::make_shared<FreeRanges>();
};

TEST_P(RandomProgramTest, NeverMisusesTheGpuAndGivesEverythingBack) {
  track_segments();
  RandomProgram program(gpu, allocator, events, GetParam(), /*is_alone=*/true);
  for (int i = 0; i < kSteps && !HasFailure(); ++i) {
    program.step();
    if (i % 16 != 0) continue;
    const Statistics now = allocator.monitor().statistics();
    ASSERT_LE(now.allocated_bytes.current(), now.active_bytes.current());
    ASSERT_LE(now.active_bytes.current() + now.split_bytes.current(), reserved());
    if (i % 512 == 0) expect_snapshot_to_match_history_and_statistics();
  }
  EXPECT_GT(allocator.monitor().statistics().totals.out_of_memory_errors, 0);
  EXPECT_EQ(gpu.count(Call::serialize) > 0, strategy_of(GetParam()) == Tested::paged);
  EXPECT_GT(program.restores(), 0);
  program.free_everything();
  allocator.empty_cache();
  EXPECT_EQ(reserved(), 0);
  EXPECT_EQ(gpu.mapping_count(), 0);
  EXPECT_EQ(allocator.monitor().statistics().split_pages.current(), 0);
}

TEST_P(RandomProgramTest, MemoryThatCannotBeGivenBackIsLostButNeverMisused) {
  RandomProgram program(gpu, allocator, events, GetParam(), /*is_alone=*/true);
  program.fail_releases_too();
  for (int i = 0; i < kSteps / 10; ++i) program.step();
  program.free_everything();
  allocator.empty_cache();
  EXPECT_EQ(allocator.monitor().statistics().reserved_bytes.current(), 0);
}

TEST_P(RandomProgramTest, ThreadsShareOneAllocatorWithThePoller) {
  EventManager background(gpu, 0, Log());
  DeviceAllocator shared(gpu, 0, background, policy);
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int thread = 0; thread < 4; ++thread) {
      threads.emplace_back([&, seed = 10 * GetParam() + thread] {
        RandomProgram program(gpu, shared, background, seed, /*is_alone=*/false);
        for (int i = 0; i < 1500; ++i) program.step();
        program.free_everything();
      });
    }
  }
  shared.empty_cache();
  EXPECT_EQ(gpu.memory_info(0).free, kGpu);
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomProgramTest, testing::Range(0, kSeeds));

}  // namespace
}  // namespace keel
