#include "allocator/host/cpu_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <random>
#include <thread>

#include "runtime/errors.h"

namespace keel {
namespace {

class CpuPoolTest : public testing::Test {
 protected:
  static constexpr std::size_t kBound = 4_MiB;

  void TearDown() override {
    pool.release_cached();
    EXPECT_EQ(buffers, 0);
  }

  void* use(std::size_t size) {
    void* data = pool.allocate(size);
    EXPECT_TRUE(pool.free(data));
    return data;
  }
  std::size_t reserved() const { return pool.statistics().reserved_bytes.current(); }

  std::atomic<int> buffers = 0;
  int most_buffers = 1000;
  CpuPool pool{{[this](std::size_t size) {
                  if (buffers >= most_buffers) throw OutOfMemory("refused by a test");
                  ++buffers;
                  return std::malloc(size);
                },
                [this](void* data) {
                  --buffers;
                  std::free(data);
                }},
               kBound};
};

TEST_F(CpuPoolTest, ABufferServesRequestsThatFillThreeQuartersOfIt) {
  void* const first = use(1_MiB);
  EXPECT_EQ(use(1_MiB - 1), first);
  EXPECT_EQ(use(768_KiB), first);
  EXPECT_NE(use(700_KiB), first);
  EXPECT_EQ(buffers, 2);
}

TEST_F(CpuPoolTest, TheBufferIdleForLongestGoesAtTheBound) {
  void* const favourite = use(1_MiB);
  use(2_MiB);
  use(1_MiB);
  use(3_MiB);
  EXPECT_EQ(reserved(), kBound);
  EXPECT_EQ(use(1_MiB), favourite);
}

TEST_F(CpuPoolTest, ABufferLargerThanTheBoundEvictsNothing) {
  use(1_MiB);
  use(kBound + 1);
  EXPECT_EQ(reserved(), 1_MiB);
}

TEST_F(CpuPoolTest, AForeignOrFreedPointerIsLeftAlone) {
  EXPECT_FALSE(pool.free(&most_buffers));
  EXPECT_FALSE(pool.owns(use(100)));
  EXPECT_FALSE(pool.free(use(100)));
}

TEST_F(CpuPoolTest, TheCacheIsGivenUpBeforeARefusalIsPassedOn) {
  most_buffers = 1;
  use(1_MiB);
  void* const live = pool.allocate(2_MiB);
  EXPECT_THROW(pool.allocate(1_MiB), OutOfMemory);
  EXPECT_EQ(reserved(), 2_MiB);
  pool.free(live);
}

TEST_F(CpuPoolTest, ThreadsNeverShareABufferAndTheCacheStaysBounded) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (char mark = 0; mark < 4; ++mark) {
    threads.emplace_back([this, mark] {
      std::mt19937 random(mark);
      for (int i = 0; i < 2000; ++i) {
        const std::size_t size = 1 + random() % 1_MiB;
        auto* data = static_cast<char*>(pool.allocate(size));
        data[0] = data[size - 1] = mark;
        std::this_thread::yield();
        ASSERT_EQ(data[0] + data[size - 1], 2 * mark);
        pool.free(data);
      }
    });
  }
  threads.clear();
  EXPECT_LE(reserved(), kBound);
  EXPECT_EQ(pool.statistics().requested_bytes.current(), 0);
}

}  // namespace
}  // namespace keel
