#include "runtime/platform.h"

#include <array>
#include <future>
#include <map>

#include "runtime/affinity.h"
#include "runtime/simulated/simulated_driver.h"
#include "tests/support/expectations.h"
#include "tests/support/test_gpu.h"

namespace keel {
namespace {

using PlatformContract = OnEachGpu;

TEST_P(PlatformContract, CountingListingAndDescribingCreateNoContext) {
  const bool had_context = gpu->has_context();
  const Platform platform(&driver());
  EXPECT_GE(platform.count(), 1);
  EXPECT_LE(platform.count(), 32);
  EXPECT_EQ(platform.ids().size(), platform.count());
  EXPECT_EQ(platform.ids().back(), platform.count() - 1);
  EXPECT_TRUE(platform.describe(0).starts_with("cuda:0: " + driver().name(0) + ", sm_"));
  EXPECT_EQ(gpu->has_context(), had_context);
}

TEST_P(PlatformContract, ADeviceHasMoreMemoryInAllThanIsFree) {
  ASSERT_TRUE(driver().allocate_segment(0, 2_MiB));
  const MemoryInfo memory = Platform(&driver()).memory(0);
  EXPECT_GT(memory.free, 0);
  EXPECT_GT(memory.total, memory.free);
}

TEST_P(PlatformContract, TheFirstDevicesCanBeOpenedButNotTooMany) {
  const Platform platform(&driver());
  EXPECT_TRUE(throws<InvalidArgument>([&] { platform.open_first(platform.count() + 1); },
                                      "this process sees"));
  EXPECT_THROW(platform.open_first(-1), InvalidArgument);
  EXPECT_EQ(platform.open_first(1), std::vector{0});
  EXPECT_TRUE(gpu->has_context());
}

KEEL_ON_EACH_GPU(PlatformContract);

TEST(PlatformTest, WithNoDriverThereIsNoDeviceAndNoError) {
  const Platform platform(nullptr);
  EXPECT_EQ(platform.count(), 0);
  EXPECT_TRUE(platform.open_first(0).empty());
  EXPECT_TRUE(throws<InvalidArgument>([&] { platform.memory(0); }, "no CUDA device 0"));
  EXPECT_TRUE(throws<Error>([&] { Affinity(platform).bind(); }, "no CUDA device"));
}

TEST(PlatformTest, OpensTheGivenDevicesOrNone) {
  SimulatedDriver gpus({.count = 40});
  const Platform platform(&gpus);
  EXPECT_EQ(platform.count(), 32);
  EXPECT_THROW(platform.open(std::array{1, 32}), InvalidArgument);
  EXPECT_THROW(platform.check_exists(std::int64_t{1} << 32U), InvalidArgument);
  platform.open(std::array{5, 2});
  for (const DeviceId device : platform.ids()) {
    EXPECT_EQ(gpus.has_context(device), device == 2 || device == 5) << device;
  }
}

class AffinityTest : public testing::TestWithParam<int> {
 protected:
  SimulatedDriver gpus{{.count = GetParam()}};
  const Platform platform{&gpus};
  Affinity affinity{platform};
};

TEST_P(AffinityTest, AThreadIsBoundOnlyWhenItAsksAndThenKeepsItsDevice) {
  EXPECT_FALSE(affinity.bound());
  EXPECT_EQ(affinity.bind(), 0);
  EXPECT_EQ(std::async(std::launch::async, [&] { return affinity.bind(); }).get(), 1 % GetParam());
  EXPECT_EQ(affinity.bind(), 0);
  EXPECT_EQ(affinity.bound(), 0);
  EXPECT_FALSE(std::async(std::launch::async, [&] { return affinity.bound(); }).get());
}

TEST_P(AffinityTest, FourThreadsADeviceReachEveryDeviceAndNoOther) {
  std::vector<std::future<DeviceId>> threads(4 * GetParam());
  for (auto& thread : threads)
    thread = std::async(std::launch::async, [&] { return affinity.bind(); });
  std::map<DeviceId, int> counts;
  for (auto& thread : threads) ++counts[thread.get()];
  std::map<DeviceId, int> expected;
  for (const DeviceId device : platform.ids()) expected[device] = 4;
  EXPECT_EQ(counts, expected);
}

INSTANTIATE_TEST_SUITE_P(Devices, AffinityTest, testing::Values(1, 2, 8));

}  // namespace
}  // namespace keel
