// The other tests trust the simulated card to object. These show that it does.
#include "runtime/simulated/simulated_driver.h"

#include <gtest/gtest.h>

#include "tests/support/expectations.h"

namespace keel {
namespace {

/// One page of device 0, mapped at `first` and at `alias`.
class SimulatedDriverTest : public testing::Test {
 protected:
  SimulatedDriverTest() {
    EXPECT_TRUE(card.map(0, first, 2_MiB, {&page, 1}) && card.map(0, alias, 2_MiB, {&page, 1}));
  }

  template <typename Action>
  void expect_misuse(Action action, std::string_view part) {
    const std::size_t before = card.misuses().size();
    EXPECT_TRUE(throws<Misuse>(action, part));
    EXPECT_EQ(card.misuses().size(), before + 1);
  }

  SimulatedDriver card{{2, {8_MiB, 2_MiB}}};
  const Stream stream = card.create_stream();
  const Stream other = card.create_stream();
  const PageHandle page = card.create_page(0, 2_MiB).value();
  const Address first = card.reserve_addresses(0, 6_MiB);
  const Address alias = first + 2_MiB;
};

TEST_F(SimulatedDriverTest, CatchesTwoBlocksOnOneByteThroughAnAlias) {
  card.claim(stream, first, 1024);
  card.claim(stream, alias + 1024, 512);
  expect_misuse([&] { card.claim(stream, alias + 1023, 1); }, "share a physical byte");
}

TEST_F(SimulatedDriverTest, CatchesReuseUnderAnotherStreamsWork) {
  card.launch(stream, first, 512);
  expect_misuse([&] { card.claim(other, alias, 512); }, "queued work");
  card.finish(stream);
  card.claim(other, alias, 512);
}

TEST_F(SimulatedDriverTest, AllowsReuseOnlyOfTheWorkThatAStreamIsOrderedAfter) {
  card.launch(stream, first, 512);
  card.order_after(other, stream);
  card.launch(stream, first + 512, 512);
  card.claim(other, first, 512);
  expect_misuse([&] { card.claim(other, first + 512, 512); }, "queued work");
}

TEST_F(SimulatedDriverTest, CatchesABlockInTwoSegmentsAndACopyWithoutPeerAccess) {
  const Address segment = card.allocate_segment(0, 1_MiB).value();
  ASSERT_EQ(card.allocate_segment(0, 1_MiB), segment + 1_MiB);
  expect_misuse([&] { card.claim(stream, segment, 2_MiB); }, "two segments");
  const Address elsewhere = card.allocate_segment(1, 1_MiB).value();
  expect_misuse([&] { card.copy(elsewhere, first, 512, stream); }, "without access");
}

TEST_F(SimulatedDriverTest, CatchesUnmappingUnderWorkOrALiveBlock) {
  card.launch(stream, first, 512);
  card.claim(stream, alias + 512, 512);
  expect_misuse([&] { card.unmap(0, first, 2_MiB); }, "under queued work");
  expect_misuse([&] { card.unmap(0, alias, 2_MiB); }, "live block");
}

TEST_F(SimulatedDriverTest, CatchesDoubleFreesAndUnmappedAddresses) {
  card.release_page(0, page);
  expect_misuse([&] { card.release_page(0, page); }, "released");
  expect_misuse([&] { card.unclaim(0, first); }, "not live");
  expect_misuse([&] { card.launch(stream, alias, 2_MiB + 1); }, "not mapped");
}

TEST_F(SimulatedDriverTest, CatchesTheWrongDeviceAndADestroyedStream) {
  expect_misuse([&] { card.release_page(1, page); }, "wrong device");
  expect_misuse([&] { card.record(card.create_event(1), stream); }, "another device");
  card.destroy_stream(stream);
  expect_misuse([&] { card.is_idle(stream); }, "destroyed");
}

TEST_F(SimulatedDriverTest, CatchesCallsThatACaptureForbids) {
  card.begin_capture(stream);
  expect_misuse([&] { card.is_idle(stream); }, "capture");
  expect_misuse([&] { card.record(card.create_event(0), stream); }, "capture");
  expect_misuse([&] { card.wait_for_device(0); }, "capture");
  expect_misuse([&] { card.record_device(card.create_event(0), 0); }, "capture");
  expect_misuse([&] { card.copy_between({0, first}, {0, alias}, 1, stream); }, "capture");
}

TEST_F(SimulatedDriverTest, CatchesAChangeOfAddressBetweenKernelsThatMayOverlap) {
  card.launch(stream, first, 512);
  expect_misuse([&] { card.claim(stream, alias, 512); }, "may overlap");
  card.serialize(stream);
  card.claim(stream, alias, 512);
}

TEST_F(SimulatedDriverTest, CatchesAWaitForWorkThatNeverEnds) {
  const EventHandle event = card.create_event(0);
  card.stall(stream);
  card.record(event, stream);
  EXPECT_FALSE(card.wait_for_event_until(0, event, card.now() + std::chrono::seconds(1)));
  expect_misuse([&] { card.wait_for_event(0, event); }, "never ends");
  expect_misuse([&] { card.wait_for_device(0); }, "never ends");
}

TEST_F(SimulatedDriverTest, CountsTheFreesThatHoldUpLaunches) {
  card.free_segment(0, card.allocate_segment(0, 1_MiB).value());
  EXPECT_EQ(card.blocking_frees(), 0);
  card.launch(stream);
  card.free_segment(0, card.allocate_segment(0, 1_MiB).value());
  EXPECT_EQ(card.blocking_frees(), 1);
}

TEST_F(SimulatedDriverTest, MemoryReturnsWithItsLastMapping) {
  card.release_page(0, page);
  card.unmap(0, first, 2_MiB);
  EXPECT_EQ(card.memory_info(0).free, 6_MiB);
  card.unmap(0, alias, 2_MiB);
  EXPECT_EQ(card.memory_info(0).free, 8_MiB);
}

TEST_F(SimulatedDriverTest, FailsOnceWhereToldAndCountsCalls) {
  using Call = SimulatedDriver::Call;
  card.inject(Call::create_page, SimulatedDriver::Failure::out_of_memory, 1);
  EXPECT_TRUE(card.create_page(0, 2_MiB));
  EXPECT_FALSE(card.create_page(0, 2_MiB));
  EXPECT_TRUE(card.create_page(0, 2_MiB));
  EXPECT_EQ(card.count(Call::create_page), 4);
}

}  // namespace
}  // namespace keel
