// The calls that name a block by its address.
#include "tests/support/allocator_test.h"
#include "tests/support/expectations.h"

namespace keel {
namespace {

class AddressTest : public EachStrategyTest {
 protected:
  static constexpr PoolId kPool{0, 1};

  bool is_refused(Range block, Stream stream) {
    return throws<InvalidArgument>([&] { allocator.allocate_at(block, stream); }, "free memory");
  }
  /// Allocates there, has the simulated driver check the block, and frees it.
  void expect_room_at(Range block) {
    allocator.allocate_at(block, compute);
    gpu.claim(compute, block.start, block.size);
    EXPECT_TRUE(is_refused(block, compute));
    free(allocate(block.size));
    free(block);
  }
  bool caches() const { return GetParam() != Tested::unpooled; }
  bool splits() const { return GetParam() == Tested::paged || GetParam() == Tested::segments; }
};
KEEL_FOR_EACH_STRATEGY(AddressTest);

TEST_P(AddressTest, AFreedBlockCanBeAllocatedAgainAtItsAddress) {
  for (const std::size_t size : {std::size_t{1000}, 3_MiB, 40_MiB}) {
    const Range block = use_and_free(size, compute);
    if (caches()) {
      expect_room_at(block);
    } else {
      EXPECT_TRUE(is_refused(block, compute));
    }
  }
  allocator.empty_cache();
  EXPECT_EQ(reserved(), 0);
}

TEST_P(AddressTest, AGraphsFreedBlockCanBeAllocatedAgainOnlyInItsPool) {
  begin_capture(kPool, compute);
  const Range before = allocate(3_MiB);
  const Range gradient = use_and_free(3_MiB, compute);
  free(before);
  end_capture(kPool, compute);
  EXPECT_TRUE(is_refused(gradient, compute));
  in_pool(kPool, [&] { expect_room_at(gradient); });
}

TEST_P(AddressTest, PartOfAFreeRangeCanBeAllocatedWhereBlocksAreSplit) {
  const Range block = use_and_free(8_MiB, compute);
  const Range middle{block.start + 2_MiB, 3_MiB};
  if (splits()) {
    expect_room_at(middle);
  } else {
    EXPECT_TRUE(is_refused(middle, compute));
  }
}

TEST_P(AddressTest, WhatIsNotTheStreamsFreeMemoryIsRefused) {
  const Range freed = allocate(4_MiB);
  const Range live = allocate(4_MiB);
  const Range recorded = allocate(4_MiB);
  free(freed);
  EXPECT_TRUE(is_refused(freed, copy));
  EXPECT_TRUE(is_refused({freed.start + 8, 512}, compute));
  EXPECT_TRUE(is_refused({freed.start, freed.size + 2_MiB}, compute));
  EXPECT_TRUE(is_refused({freed.start, ~std::size_t{0}}, compute));
  EXPECT_TRUE(is_refused(live, compute));
  for (const Address nowhere : {Address{0}, Address{512}, ~Address{511}}) {
    EXPECT_TRUE(is_refused({nowhere, 1024}, compute));
  }
  launch(copy, recorded);
  allocator.record_stream(recorded.start, copy, events);
  free(recorded);
  EXPECT_TRUE(is_refused(recorded, compute));
}

TEST_P(AddressTest, ALiveBlockHasItsStackAndCanBeAnnotated) {
  History::Options options;
  options.capacity = 1;
  allocator.monitor().configure_history(options);
  const Stack allocating = stack = std::make_shared<int>();
  const Range block = allocate(1000);
  stack = std::make_shared<int>();
  const auto entries = std::make_shared<std::vector<History::Entry>>();
  allocator.monitor().attach_tracker(
      [entries](const History::Entry& entry) { entries->push_back(entry); });

  EXPECT_FALSE(allocator.monitor().annotate(block.start + 512));
  EXPECT_TRUE(allocator.monitor().annotate(block.start));
  ASSERT_EQ(entries->size(), 1);
  EXPECT_EQ(entries->front().action, History::Action::annotated);
  EXPECT_EQ((Range{entries->front().address, entries->front().size}), block);
  EXPECT_EQ(entries->front().caller.stack, stack);
  EXPECT_EQ(allocator.monitor().stack_of(block.start), allocating);
  free(block);
  EXPECT_EQ(allocator.monitor().stack_of(block.start), nullptr);
  EXPECT_FALSE(allocator.monitor().annotate(block.start));
}

}  // namespace
}  // namespace keel
