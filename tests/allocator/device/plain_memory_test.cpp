// When the paged strategy gives cudaMalloc's memory.
#include "tests/support/allocator_test.h"

namespace keel {
namespace {

constexpr PoolId kMemPool{0, 1};

class PlainMemoryTest : public AllocatorTest {
 protected:
  using AllocatorTest::AllocatorTest;

  bool is_plain(Range block) { return gpu.is_segment({0, block.start}); }
};

TEST_F(PlainMemoryTest, NewBlocksFollowTheSwitchInEveryPool) {
  allocator.mem_pools().retain(kMemPool);
  for (const bool plain : {false, true, false, true}) {
    allocator.set_use_segments(plain);
    for (const std::size_t size : {1_KiB, 100_MiB}) {
      const Range shared = allocate(size);
      const Range pooled = in_pool(kMemPool, [&] { return allocate(size); });
      EXPECT_EQ(is_plain(shared), plain);
      EXPECT_EQ(is_plain(pooled), plain);
      free(shared);
      free(pooled);
    }
  }
  allocator.mem_pools().release(kMemPool);
  allocator.empty_cache();
  EXPECT_EQ(reserved(), 0);
}

TEST_F(PlainMemoryTest, IdleMemoryOfEitherKindMakesRoomForTheOther) {
  for (const bool plain : {false, true, false}) {
    allocator.set_use_segments(plain);
    use_and_free(800_MiB, compute);
    EXPECT_EQ(reserved(), 800_MiB);
  }
}

/// Follows the history as PyTorch's NCCL backend does.
class RegisteredPoolTest : public PlainMemoryTest {
 protected:
  RegisteredPoolTest() {
    allocator.mem_pools().retain(kMemPool);
    free(in_pool(kMemPool, [&] { return allocate(40_MiB); }));
    allocator.monitor().attach_tracker([known = registered](const History::Entry& entry) {
      if (entry.pool != kMemPool) return;
      if (entry.action == History::Action::segment_allocated) known->insert(entry.address);
      if (entry.action == History::Action::segment_freed) {
        EXPECT_EQ(known->erase(entry.address), 1);
      }
    });
    *registered = listed();
    for (const std::size_t size : {1_KiB, 100_MiB}) {
      free(in_pool(kMemPool, [&] { return allocate(size); }));
    }
  }

  std::set<Address> listed() {
    std::set<Address> starts;
    for (const Snapshot::SegmentInfo& part :
         allocator.monitor().snapshot(kMemPool, false).segments) {
      starts.insert(part.segment.addresses.start);
    }
    return starts;
  }

  const std::shared_ptr<std::set<Address>> registered = std::make_shared<std::set<Address>>();
};

TEST_F(RegisteredPoolTest, NcclHearsOfAllThatItGrowsBy) {
  EXPECT_EQ(registered->size(), 3);
  EXPECT_EQ(listed(), *registered);
}

TEST_F(RegisteredPoolTest, NcclHearsOfAllThatGoesWithIt) {
  allocator.mem_pools().release(kMemPool);
  allocator.empty_cache();
  EXPECT_EQ(*registered, std::set<Address>());
}

class RefusedPagesTest : public PlainMemoryTest {
 protected:
  RefusedPagesTest()
      : PlainMemoryTest({.count = 2, .properties = {kGpu, 2_MiB}, .refuses_pages = "WSL"}) {}
};

TEST_F(RefusedPagesTest, ADeviceThatReportsVirtualMemoryAndRefusesItGetsSegments) {
  std::vector<std::string> reasons;
  DeviceAllocator told(
      gpu, 0, events,
      {PagedPool::factory(kPage, [&](const std::string& reason) { reasons.push_back(reason); })});
  for (const Tag tag : {Tag::none, Tag::resident}) {
    EXPECT_TRUE(is_plain({told.allocate(1_MiB, compute, tag), 1_MiB}));
  }
  EXPECT_EQ(reasons, std::vector<std::string>{"WSL"});
  EXPECT_TRUE(is_plain(in_pool(kMemPool, [&] { return allocate(64_MiB); })));
}

}  // namespace
}  // namespace keel
