// Snapshots, the history and trackers.
#include "tests/support/allocator_test.h"

namespace keel {
namespace {

using Action = History::Action;
using State = Snapshot::BlockInfo::State;

class MonitorTest : public AllocatorTest {
 protected:
  std::vector<History::Entry> history() {
    return allocator.monitor().snapshot(std::nullopt, true).history;
  }
  std::vector<Action> actions() {
    std::vector<Action> all;
    for (const History::Entry& entry : history()) all.push_back(entry.action);
    return all;
  }
  void record(std::size_t capacity, bool stacks_in_entries = true) {
    History::Options options;
    options.capacity = capacity;
    options.stacks_in_entries = stacks_in_entries;
    options.skipped.set(static_cast<std::size_t>(Action::snapshot));
    allocator.monitor().configure_history(options);
  }
};

TEST_F(MonitorTest, ASnapshotTellsLiveWaitingAndUnusedBytesApart) {
  allocate(3_MiB - 1);
  const Range recorded = allocate(5_MiB);
  launch(copy, recorded);
  allocator.record_stream(recorded.start, copy, events);
  free(recorded);
  in_pool({0, 1}, [&] { allocate(1); });
  EXPECT_EQ(allocator.monitor().snapshot(PoolId{0, 1}, false).segments.size(), 1);

  const Snapshot::SegmentInfo part =
      allocator.monitor().snapshot(std::nullopt, false).segments.at(0);
  EXPECT_EQ(part.segment.stream, compute.id);
  std::vector<std::tuple<State, std::size_t, std::size_t>> blocks;
  for (const auto& block : part.blocks)
    blocks.emplace_back(block.state, block.size, block.requested);
  EXPECT_EQ(blocks, (decltype(blocks){{State::live, 3_MiB, 3_MiB - 1},
                                      {State::waiting, 5_MiB, 5_MiB},
                                      {State::unused, 8_MiB, 0}}));
}

TEST_F(MonitorTest, TheHistoryFollowsABlockAndItsPages) {
  record(100);
  use_and_free(kPage, compute);
  allocator.empty_cache();
  EXPECT_THROW(allocate(2 * kGpu), OutOfMemory);
  EXPECT_EQ(actions(),
            (std::vector{Action::pages_mapped, Action::allocated, Action::freed, Action::reusable,
                         Action::pages_unmapped, Action::out_of_memory}));
  EXPECT_EQ(history().back().address, kGpu);
}

TEST_F(MonitorTest, OnlyTheNewestEntriesAreKept) {
  record(2);
  for (const std::size_t size : {1, 2, 3}) allocate(size);
  EXPECT_EQ(history().at(0).size, 2);
  EXPECT_EQ(history().at(1).size, 3);
  record(0);
  EXPECT_EQ(history().size(), 0);
}

TEST_F(MonitorTest, AStackStaysWithItsBlockAndGoesWithIt) {
  record(100, /*stacks_in_entries=*/false);
  const std::weak_ptr<void> where = stack = std::make_shared<int>();
  const Range block = allocate(kPage);
  stack = nullptr;
  EXPECT_EQ(history().back().caller.stack, nullptr);
  record(0);
  EXPECT_NE(allocator.monitor().snapshot(std::nullopt, false).segments.at(0).blocks.at(0).stack,
            nullptr);
  free(block);
  EXPECT_TRUE(where.expired());
}

TEST_F(MonitorTest, AFreeWithNoStackOfItsOwnShowsTheAllocations) {
  record(100);
  const Stack where = stack = std::make_shared<int>();
  const Range block = allocate(kPage);
  stack = nullptr;
  free(block);
  EXPECT_EQ(history().back().caller.stack, where);
}

TEST_F(MonitorTest, ATrackerSeesEverythingWithHistoryOff) {
  const auto seen = std::make_shared<int>();
  allocator.monitor().attach_tracker([seen](const History::Entry&) { ++*seen; });
  use_and_free(kPage, compute);
  EXPECT_EQ(*seen, 4);
  EXPECT_EQ(history().size(), 0);
}

}  // namespace
}  // namespace keel
