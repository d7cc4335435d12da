// What torch.cuda.HostMemPool needs of the pinned pool.
#include <thread>

#include "tests/support/expectations.h"
#include "tests/support/pinned_pool_test.h"

namespace keel {
namespace {

class HostMemPoolsTest : public PinnedPoolTest {
 protected:
  static constexpr PoolId kPool{0, 1};
  static constexpr PoolId kOtherPool{0, 2};

  HostMemPoolsTest() { pools.create(kPool); }
  void TearDown() override {
    pools.release(kPool);
    PinnedPoolTest::TearDown();
  }

  Range pin_in_pool(std::size_t size) {
    pools.begin_route(kPool);
    const Range block = pin(size);
    pools.end_route(kPool);
    return block;
  }

  HostMemPools& pools = pool.host_mem_pools();
};

TEST_F(HostMemPoolsTest, APoolHasACacheOfItsOwnThatAnyThreadFreesInto) {
  const Range outside = pin_and_free(8_MiB);
  const Range inside = pin_in_pool(8_MiB);
  EXPECT_NE(inside.start, outside.start);
  std::jthread([&] { unpin(inside, pool); }).join();
  pool.release_cached();
  EXPECT_EQ(pinned(), 8_MiB);
  EXPECT_EQ(pool.pieces().at(0).pool, kPool);
  EXPECT_NE(pin_and_free(8_MiB).start, inside.start);
  EXPECT_EQ(pin_in_pool(8_MiB), inside);
  unpin(inside, pool);
}

TEST_F(HostMemPoolsTest, RoutesNestAndConcernOnlyTheirThread) {
  pools.create(kOtherPool);
  pools.begin_route(kPool);
  pools.begin_route(kOtherPool);
  EXPECT_EQ(pools.current(), kOtherPool);
  EXPECT_TRUE(throws<InvalidArgument>([&] { pools.end_route(kPool); }, "reverse order"));
  std::jthread([&] {
    EXPECT_EQ(pools.current(), PoolId());
    EXPECT_THROW(pools.end_route(kOtherPool), InvalidArgument);
  }).join();
  pools.end_route(kOtherPool);
  EXPECT_EQ(pools.current(), kPool);
  pools.end_route(kPool);
}

TEST_F(HostMemPoolsTest, OwnersAndRoutesCountAsUsersAndARouteEndsWithItsThread) {
  EXPECT_TRUE(pools.retain(kPool));
  std::jthread([&] {
    pools.begin_route(kPool);
    EXPECT_EQ(pools.users(kPool), 3);
  }).join();
  EXPECT_TRUE(pools.release(kPool));
  EXPECT_EQ(pools.users(kPool), 1);
}

TEST_F(HostMemPoolsTest, TheCacheGoesWithTheLastUserAndALiveBlockLater) {
  const Range live = pin_in_pool(4_MiB);
  pools.begin_route(kPool);
  pin_and_free(8_MiB);
  pools.release(kPool);
  pool.release_cached_of(kPool);
  EXPECT_EQ(pinned(), 12_MiB);
  EXPECT_FALSE(pools.retain(kPool));
  EXPECT_THROW(pools.begin_route(kPool), InvalidArgument);
  pools.end_route(kPool);
  pool.release_cached_of(kPool);
  EXPECT_EQ(pinned(), 4_MiB);
  unpin(live, pool);
}

TEST_F(HostMemPoolsTest, APoolsMemoryDoesNotComeFromTheReserve) {
  options.reserve = 64_MiB;
  unpin(pin_in_pool(8_MiB), pool);
  EXPECT_EQ(pinned(), 8_MiB);
}

TEST_F(HostMemPoolsTest, APoolsCacheMakesWayWhenTheHostRefuses) {
  unpin(pin_in_pool(10_GiB), pool);
  pin_and_free(12_GiB);
  EXPECT_EQ(pinned(), 12_GiB);
}

TEST_F(HostMemPoolsTest, AnIdThatIsTakenOrUnknownIsRefused) {
  EXPECT_TRUE(throws<InvalidArgument>([&] { pools.create(kPool); }, "already exists"));
  EXPECT_TRUE(throws<InvalidArgument>([&] { pools.create(PoolId()); }, "default pool"));
  EXPECT_TRUE(throws<InvalidArgument>([&] { pools.begin_route(kOtherPool); }, "not a live"));
  EXPECT_FALSE(pools.retain(kOtherPool));
  EXPECT_FALSE(pools.release(kOtherPool));
}

}  // namespace
}  // namespace keel
