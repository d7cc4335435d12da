// Blocks as other devices reach them.
#include "allocator/device/peer_copy.h"
#include "tests/support/allocator_test.h"

namespace keel {
namespace {

class PeerTest : public testing::WithParamInterface<bool>, public AllocatorTest {
 protected:
  PeerTest() : AllocatorTest(GetParam() ? kUsual : kWithoutVirtualMemory) {}

  DeviceAllocator other{gpu, 1, other_events, policy};
  const Stream elsewhere = gpu.create_stream(1);
};

TEST_P(PeerTest, OnlyACopyOfPagesWithoutPeerAccessTakesThePeerCall) {
  const Location from{0, allocate(64_MiB).start};
  const Location to{1, other.allocate(64_MiB, elsewhere)};
  copy_across(gpu, to, from, 64_MiB, compute, /*has_peer_access=*/false);
  const std::size_t peer_calls = GetParam() ? 1 : 0;
  EXPECT_EQ(gpu.count(Call::copy_between), peer_calls);

  other.add_peer(0);
  other.mem_pools().retain({0, 1});
  other.mem_pools().begin_routing(
      {0, 1}, [](StreamId) { return true; }, elsewhere);
  for (const Location target : {to, {1, other.allocate(64_MiB, elsewhere)}}) {
    copy_across(gpu, target, from, 64_MiB, compute, /*has_peer_access=*/true);
  }
  EXPECT_EQ(gpu.count(Call::copy), 3 - peer_calls);
  gpu.finish(compute);
}

TEST_P(PeerTest, ATargetRecordedOnTheCopyingStreamIsNotReturnedUnderTheCopy) {
  const Address to = other.allocate(64_MiB, elsewhere);
  copy_across(gpu, {1, to}, {0, allocate(64_MiB).start}, 64_MiB, compute, false);
  other.record_stream(to, compute, events);
  other.free(to);
  other.empty_cache();
  EXPECT_TRUE(gpu.is_idle(compute));
  EXPECT_EQ(gpu.memory_info(1).free, kGpu);
}

TEST_P(PeerTest, EmptyingOneDevicesCacheBreaksNoCaptureOnAnother) {
  const Range block = allocate(64_MiB);
  gpu.launch(elsewhere);
  allocator.record_stream(block.start, elsewhere, other_events);
  free(block);
  const Stream capturing = gpu.create_stream(1);
  gpu.begin_capture(capturing);
  allocator.empty_cache();
  gpu.end_capture(capturing);
  EXPECT_EQ(reserved(), 0);
}

INSTANTIATE_TEST_SUITE_P(VirtualMemory, PeerTest, testing::Bool());

}  // namespace
}  // namespace keel
