// Captures that PyTorch did not start, and what passes between the streams of one that it did.
#include "allocator/device/peer_copy.h"
#include "tests/support/allocator_test.h"

namespace keel {
namespace {

constexpr PoolId kTorchGraph{1, 0};

using ForeignCaptureTest = EachStrategyTest;

TEST_P(ForeignCaptureTest, WhatItAllocatesNeverServesAnythingOutsideACaptureOfItsStream) {
  use_and_free(64_MiB, foreign);
  gpu.begin_capture(foreign);
  const Range temporary = use_and_free(64_MiB, foreign);
  gpu.end_capture(foreign);
  allocator.empty_cache();
  for (const Stream stream : {compute, foreign}) {
    EXPECT_FALSE(share_memory(temporary, allocate(256_MiB, stream)));
  }
  EXPECT_THROW(allocate(512_MiB), OutOfMemory);
  launch(compute, temporary);
  gpu.finish(compute);
  gpu.begin_capture(foreign);
  EXPECT_EQ(use_and_free(64_MiB, foreign).start, temporary.start);
  gpu.end_capture(foreign);
}

TEST_P(ForeignCaptureTest, OneOnAStreamThatKeelHasNeverSeenSurvivesEverything) {
  use_and_free(400_MiB, compute);
  gpu.finish(compute);
  gpu.begin_capture(foreign);
  use_and_free(400_MiB, copy);
  use_and_free(800_MiB, compute);
  allocator.empty_cache();
  EXPECT_EQ(reserved(), 0);
  gpu.end_capture(foreign);
}

TEST_P(ForeignCaptureTest, TheBodyOfAConditionalNodeKeepsItsMemory) {
  begin_capture(kTorchGraph, copy);
  gpu.begin_capture(foreign);
  const Range temporary = use_and_free(64_MiB, foreign);
  gpu.end_capture(foreign);
  end_capture(kTorchGraph, copy);
  EXPECT_FALSE(share_memory(temporary, allocate(64_MiB)));
}

TEST_P(ForeignCaptureTest, ARouteMayEndAndBeginAgainInMidCapture) {
  begin_capture(kTorchGraph, copy);
  use_and_free(64_MiB, compute);
  allocator.mem_pools().end_routing(kTorchGraph);
  allocator.mem_pools().begin_routing(
      kTorchGraph, [this](StreamId id) { return id == copy.id; }, copy);
  allocate(1, copy);
  end_capture(kTorchGraph, copy);
  EXPECT_EQ(allocator.mem_pools().live_blocks(kTorchGraph).size(), 1);
}

TEST_P(ForeignCaptureTest, ACaptureOfPyTorchsThatHasFailedIsNotTakenForOne) {
  allocator.mem_pools().begin_routing(
      kTorchGraph, [](StreamId) { return false; }, copy);
  gpu.begin_capture(copy);
  use_and_free(64_MiB, copy);
  end_capture(kTorchGraph, copy);
  allocator.empty_cache();
  EXPECT_EQ(reserved(), 0);
}

TEST_P(ForeignCaptureTest, OnlyAGraphOfPyTorchsKeepsAnOwnerAndUntilItsPoolIsReleased) {
  const auto owner = std::make_shared<int>();
  begin_capture(kTorchGraph, copy);
  gpu.begin_capture(foreign);
  EXPECT_FALSE(allocator.mem_pools().keep_with_graph(foreign, owner));
  EXPECT_TRUE(allocator.mem_pools().keep_with_graph(copy, owner));
  gpu.end_capture(foreign);
  end_capture(kTorchGraph, copy);
  EXPECT_EQ(owner.use_count(), 2);
  allocator.mem_pools().release(kTorchGraph);
  EXPECT_EQ(owner.use_count(), 1);
}

KEEL_FOR_EACH_STRATEGY(ForeignCaptureTest);

class CapturedStreamsTest : public AllocatorTest {
 protected:
  Range free_after_use_on_a_side_stream() {
    const Range block = allocate(kPage, compute);
    gpu.order_after(copy, compute);
    launch(copy, block);
    allocator.record_stream(block.start, copy, events);
    free(block);
    return block;
  }
};

TEST_F(CapturedStreamsTest, ARecordedBlockIsReusedOnceItsStreamsHaveJoinedIfThatIsAskedFor) {
  for (const bool asked : {false, true}) {
    allocator.set_reuse_in_captures(asked);
    const PoolId graph{1 + asked, 0};
    begin_capture(graph, compute);
    const Range block = free_after_use_on_a_side_stream();
    gpu.launch(compute);
    EXPECT_FALSE(share_memory(block, allocate(kPage)));
    gpu.order_after(compute, copy);
    EXPECT_EQ(share_memory(block, allocate(kPage)), asked);
    end_capture(graph, compute);
  }
}

TEST_F(CapturedStreamsTest, NothingIsQueuedOnTheDefaultStreamWhileABlockingStreamCaptures) {
  std::vector<Range> blocks(16);
  for (Range& block : blocks) block = allocate(kPage, {});
  for (std::size_t i = 0; i < blocks.size(); i += 2) free(blocks[i]);
  free(allocate(8 * kPage, {}));
  const std::size_t before = gpu.count(Call::serialize);
  gpu.begin_capture(foreign, /*blocking=*/true);
  allocate(kPage, {});
  gpu.end_capture(foreign);
  allocate(kPage, {});
  EXPECT_EQ(gpu.count(Call::serialize), before + 1);
}

TEST_F(CapturedStreamsTest, ABlockThatWasNeverJoinedComesBackAfterTheCapture) {
  allocator.set_reuse_in_captures(true);
  begin_capture(kTorchGraph, compute);
  free_after_use_on_a_side_stream();
  end_capture(kTorchGraph, compute);
  allocator.mem_pools().release(kTorchGraph);
  allocator.empty_cache();
  EXPECT_EQ(reserved(), 0);
}

TEST_F(CapturedStreamsTest, ACopyBetweenDevicesWithoutPeerAccessCanBeCaptured) {
  DeviceAllocator other(gpu, 1, other_events, policy);
  const Stream helper = gpu.create_stream(1);
  const Location here{0, allocate(1_MiB).start};
  const Location there{1, other.allocate(1_MiB, helper)};
  const Address buffer = gpu.allocate_pinned(0, 1_MiB).value();
  auto value = std::byte{1};
  for (const auto& [to, from] : {std::pair(there, here), {here, there}}) {
    gpu.write({from.address, 1_MiB}, value <<= 1);
    gpu.begin_capture(compute);
    copy_across(gpu, to, from, 1_MiB, compute, /*has_peer_access=*/false, [&](DeviceId device) {
      EXPECT_EQ(device, 1);
      return Staging{buffer, helper};
    });
    EXPECT_EQ(gpu.capture_ancestors(compute).size(), 4) << "a read and a write for each copy";
    gpu.end_capture(compute);
    EXPECT_EQ(gpu.contents({to.address, 1_MiB}).at(0).value, value);
  }
}

}  // namespace
}  // namespace keel
