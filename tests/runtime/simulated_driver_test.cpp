// The other tests trust the simulated GPU to object. These show that it does.
#include "runtime/simulated/simulated_driver.h"

#include <gtest/gtest.h>

#include "tests/support/expectations.h"

namespace keel {
namespace {

/// One page of device 0, mapped at `first` and at `alias`.
class SimulatedDriverTest : public testing::Test {
 protected:
  SimulatedDriverTest() {
    EXPECT_TRUE(gpu.map(0, first, 2_MiB, {&page, 1}) && gpu.map(0, alias, 2_MiB, {&page, 1}));
  }

  template <typename Action>
  void expect_misuse(Action action, std::string_view part) {
    const std::size_t before = gpu.misuses().size();
    EXPECT_TRUE(throws<Misuse>(action, part));
    EXPECT_EQ(gpu.misuses().size(), before + 1);
  }

  SimulatedDriver gpu{{2, {8_MiB, 2_MiB}}};
  const Stream stream = gpu.create_stream();
  const Stream other = gpu.create_stream();
  const PageHandle page = gpu.create_page(0, 2_MiB).value();
  const Address first = gpu.reserve_addresses(0, 6_MiB);
  const Address alias = first + 2_MiB;
};

TEST_F(SimulatedDriverTest, CatchesTwoBlocksOnOneByteThroughAnAlias) {
  gpu.claim(stream, first, 1024);
  gpu.claim(stream, alias + 1024, 512);
  expect_misuse([&] { gpu.claim(stream, alias + 1023, 1); }, "share a physical byte");
}

TEST_F(SimulatedDriverTest, CatchesReuseUnderAnotherStreamsWork) {
  gpu.launch(stream, first, 512);
  expect_misuse([&] { gpu.claim(other, alias, 512); }, "queued work");
  gpu.finish(stream);
  gpu.claim(other, alias, 512);
}

TEST_F(SimulatedDriverTest, AllowsReuseOnlyOfTheWorkThatAStreamIsOrderedAfter) {
  gpu.launch(stream, first, 512);
  gpu.order_after(other, stream);
  gpu.launch(stream, first + 512, 512);
  gpu.claim(other, first, 512);
  expect_misuse([&] { gpu.claim(other, first + 512, 512); }, "queued work");
}

TEST_F(SimulatedDriverTest, CatchesABlockInTwoSegmentsAndACopyWithoutPeerAccess) {
  const Address segment = gpu.allocate_segment(0, 1_MiB).value();
  ASSERT_EQ(gpu.allocate_segment(0, 1_MiB), segment + 1_MiB);
  expect_misuse([&] { gpu.claim(stream, segment, 2_MiB); }, "two segments");
  const Address elsewhere = gpu.allocate_segment(1, 1_MiB).value();
  expect_misuse([&] { gpu.copy(elsewhere, first, 512, stream); }, "without access");
}

TEST_F(SimulatedDriverTest, CatchesUnmappingUnderWorkOrALiveBlock) {
  gpu.launch(stream, first, 512);
  gpu.claim(stream, alias + 512, 512);
  expect_misuse([&] { gpu.unmap(0, first, 2_MiB); }, "under queued work");
  expect_misuse([&] { gpu.unmap(0, alias, 2_MiB); }, "live block");
}

TEST_F(SimulatedDriverTest, CatchesDoubleFreesAndUnmappedAddresses) {
  gpu.release_page(0, page);
  expect_misuse([&] { gpu.release_page(0, page); }, "released");
  expect_misuse([&] { gpu.unclaim(0, first); }, "not live");
  expect_misuse([&] { gpu.launch(stream, alias, 2_MiB + 1); }, "not mapped");
}

TEST_F(SimulatedDriverTest, CatchesTheWrongDeviceAndADestroyedStream) {
  expect_misuse([&] { gpu.release_page(1, page); }, "wrong device");
  expect_misuse([&] { gpu.record(gpu.create_event(1), stream); }, "another device");
  gpu.destroy_stream(stream);
  expect_misuse([&] { gpu.is_idle(stream); }, "destroyed");
}

TEST_F(SimulatedDriverTest, CatchesCallsThatACaptureForbids) {
  gpu.begin_capture(stream);
  expect_misuse([&] { gpu.is_idle(stream); }, "capture");
  expect_misuse([&] { gpu.record(gpu.create_event(0), stream); }, "capture");
  expect_misuse([&] { gpu.wait_for_device(0); }, "capture");
  expect_misuse([&] { gpu.record_device(gpu.create_event(0), 0); }, "capture");
  expect_misuse([&] { gpu.copy_between({0, first}, {0, alias}, 1, stream); }, "capture");
}

TEST_F(SimulatedDriverTest, CatchesAChangeOfAddressBetweenKernelsThatMayOverlap) {
  gpu.launch(stream, first, 512);
  expect_misuse([&] { gpu.claim(stream, alias, 512); }, "may overlap");
  gpu.serialize(stream);
  gpu.claim(stream, alias, 512);
}

TEST_F(SimulatedDriverTest, CatchesAWaitForWorkThatNeverEnds) {
  const EventHandle event = gpu.create_event(0);
  gpu.stall(stream);
  gpu.record(event, stream);
  EXPECT_FALSE(gpu.wait_for_event_until(0, event, gpu.now() + std::chrono::seconds(1)));
  expect_misuse([&] { gpu.wait_for_event(0, event); }, "never ends");
  expect_misuse([&] { gpu.wait_for_device(0); }, "never ends");
}

TEST_F(SimulatedDriverTest, CountsTheFreesThatHoldUpLaunches) {
  gpu.free_segment(0, gpu.allocate_segment(0, 1_MiB).value());
  EXPECT_EQ(gpu.blocking_frees(), 0);
  gpu.launch(stream);
  gpu.free_segment(0, gpu.allocate_segment(0, 1_MiB).value());
  EXPECT_EQ(gpu.blocking_frees(), 1);
}

TEST_F(SimulatedDriverTest, MemoryReturnsWithItsLastMapping) {
  gpu.release_page(0, page);
  gpu.unmap(0, first, 2_MiB);
  EXPECT_EQ(gpu.memory_info(0).free, 6_MiB);
  gpu.unmap(0, alias, 2_MiB);
  EXPECT_EQ(gpu.memory_info(0).free, 8_MiB);
}

TEST_F(SimulatedDriverTest, FailsOnceWhereToldAndCountsCalls) {
  using Call = SimulatedDriver::Call;
  gpu.inject(Call::create_page, SimulatedDriver::Failure::out_of_memory, 1);
  EXPECT_TRUE(gpu.create_page(0, 2_MiB));
  EXPECT_FALSE(gpu.create_page(0, 2_MiB));
  EXPECT_TRUE(gpu.create_page(0, 2_MiB));
  EXPECT_EQ(gpu.count(Call::create_page), 4);
}

}  // namespace
}  // namespace keel
