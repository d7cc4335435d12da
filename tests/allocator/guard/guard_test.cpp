#include <set>

#include "tests/support/allocator_test.h"
#include "tests/support/expectations.h"

namespace keel {
namespace {

/// A base, so that it outlives the allocator.
struct Findings {
  std::vector<std::string> findings;
  Stack found_stack;
};

class GuardTest : public Findings, public AllocatorTest {
 protected:
  GuardTest()
      : AllocatorTest(kUsual, Policy::guard([this](const std::string& finding, const Stack& where) {
                        findings.push_back(finding);
                        found_stack = where;
                      })) {}

  bool faults(Address address) { return !gpu.is_mapped(address); }
};

TEST_F(GuardTest, TheAddressesAfterABlockAndAFreedBlockAreUnmapped) {
  for (const std::size_t size : {std::size_t{1}, std::size_t{512}, 2_MiB, 5_MiB + 3}) {
    const Range block = allocate(size);
    allocate(size);
    const Address end = block.start + round_up(size, kAlignment);
    EXPECT_FALSE(faults(end - 1));
    EXPECT_TRUE(faults(end));
    EXPECT_TRUE(faults(end + size - 1));
    launch(copy, block);
    free(block);
    allocate(size);
    EXPECT_TRUE(faults(block.start));
  }
  EXPECT_TRUE(findings.empty());
}

TEST_F(GuardTest, WritingAllOfABlockIsNoFinding) {
  for (const std::size_t size :
       {2_MiB, std::size_t{1}, 2_MiB - 512, std::size_t{1000}, std::size_t{999}}) {
    const Range block = allocate(size);
    gpu.write(block, std::byte{1});
    free(block);
  }
  EXPECT_TRUE(findings.empty());
}

TEST_F(GuardTest, SmallMemoryServesAgainAtANewAddressAndLargeMemoryGoesBack) {
  const Range first = use_and_free(1000, compute);
  EXPECT_NE(use_and_free(1000, compute).start, first.start);
  EXPECT_EQ(gpu.count(Call::create_page), 1);
  use_and_free(GuardPool::kMaxKeptSize + 1, compute);
  EXPECT_EQ(reserved(), 2_MiB);
  allocator.empty_cache();
  EXPECT_EQ(reserved(), 0);
}

TEST_F(GuardTest, ASmallOverwriteIsFoundAtTheFreeWithTheBlocksStack) {
  allocator.monitor().configure_history({1, true, {}});
  const Stack allocated_at = stack = std::make_shared<int>();
  const Range block = allocate(1000);
  stack = std::make_shared<int>();
  gpu.write({block.end() + 4, 8}, std::byte{0});
  EXPECT_TRUE(findings.empty());
  free(block);
  EXPECT_EQ(findings, std::vector{concat(
                          "a kernel wrote past the end of the block of 1000 bytes at 0x", std::hex,
                          block.start, " on cuda:0. The first byte changed is at offset 1004, ",
                          "and the number changed is 8.")});
  EXPECT_EQ(found_stack, allocated_at);
}

TEST_F(GuardTest, AWriteBeforeTheStartIsFoundToo) {
  const Range block = allocate(1024);
  gpu.write({block.start - 4, 4}, std::byte{0});
  free(block);
  ASSERT_EQ(findings.size(), 1);
  EXPECT_NE(findings[0].find("before the start"), std::string::npos);
  EXPECT_NE(findings[0].find("offset -4,"), std::string::npos);
}

TEST_F(GuardTest, AWriteFarBeforeABlockIsNotBlamedOnTheNext) {
  const Range first = allocate(1024);
  gpu.write({first.start - 8192, 4}, std::byte{0});
  free(first);
  free(allocate(8192));
  EXPECT_TRUE(findings.empty());
}

TEST_F(GuardTest, AddressesComeRoundOnlyAfterALapAndSkipLiveBlocks) {
  const Range lasting = allocate(128_MiB);
  std::set<Address> seen;
  for (int i = 0; i < 300; ++i) {
    seen.insert(use_and_free(128_MiB, compute).start);
    EXPECT_TRUE(faults(lasting.end()));
  }
  EXPECT_EQ(seen.size(), 126);
}

TEST_F(GuardTest, TheWholeMappingCountsAgainstTheLimit) {
  allocator.set_limit(4_MiB);
  allocate(1);
  allocate(1);
  EXPECT_EQ(reserved(), 4_MiB);
  EXPECT_THROW(allocate(1), OutOfMemory);
}

TEST_F(GuardTest, AGraphsBlocksStayMappedAndStillHaveAGuard) {
  const PoolId graph{1, 0};
  const Range earlier = allocate(1000);
  begin_capture(graph, copy);
  const Range temporary = use_and_free(1000, copy);
  const Range next = use_and_free(1024, copy);
  free(earlier);
  EXPECT_NE(allocate(1000).start, earlier.start);
  end_capture(graph, copy);
  EXPECT_EQ(next.start, temporary.start);
  gpu.write(next, std::byte{1});
  EXPECT_TRUE(faults(next.end()));

  allocator.mem_pools().release(graph);
  allocator.empty_cache();
  EXPECT_TRUE(faults(next.start));
  EXPECT_TRUE(faults(earlier.start));
  EXPECT_TRUE(findings.empty());
}

TEST_F(GuardTest, BlocksAreOpenToPeersAndHaveAPageToExport) {
  const Range before = allocate(1000);
  allocator.add_peer(1);
  for (const Range& block : {before, allocate(3_MiB)}) {
    EXPECT_TRUE(gpu.peer_can_access(0, block, 1));
    const Backing backing = allocator.backing(block.start).value();
    EXPECT_EQ(backing.pages.size(), 1);
    EXPECT_EQ(backing.addresses.size, round_up(block.size, 2_MiB));
  }
}

TEST(GuardSupportTest, AGpuWithoutVirtualMemorySaysSo) {
  SimulatedDriver gpu({1, {1_GiB, 0}});
  EventManager events(gpu, 0, Log(), EventManager::Polling::manual);
  EXPECT_TRUE(throws<InvalidArgument>([&] { DeviceAllocator(gpu, 0, events, Policy::guard({})); },
                                      "needs CUDA virtual memory"));
}

}  // namespace
}  // namespace keel
