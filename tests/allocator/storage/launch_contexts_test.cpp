#include "allocator/storage/launch_contexts.h"

#include <gtest/gtest.h>

#include <latch>
#include <set>
#include <thread>

#include "allocator/paged/paged_pool.h"
#include "runtime/simulated/simulated_driver.h"
#include "tests/support/gpu_storage.h"

namespace keel {
namespace {

class LaunchContextTest : public testing::TestWithParam<int> {
 protected:
  void TearDown() override { EXPECT_EQ(gpus.misuses(), std::vector<std::string>()); }

  /// As if the last device were the current one.
  std::shared_ptr<LaunchContext> context() {
    return contexts.of_this_thread([] { return GetParam() - 1; });
  }
  std::size_t allocated(DeviceId device) {
    return pools.allocator(device).monitor().statistics().requested_bytes.current();
  }

  SimulatedDriver gpus{{.count = GetParam()}};
  const Platform platform{&gpus};
  Affinity affinity{platform};
  GpuStorage pools{gpus, {PagedPool::factory()}};
  LaunchContexts contexts{affinity, pools.storage(),
                          [this](DeviceId device) { return gpus.create_stream(device); }};
};

TEST_P(LaunchContextTest, EachThreadHasItsOwnStreamAndScratchOnItsDeviceUntilItEnds) {
  const int count = 4 * GetParam();
  std::vector<StreamId> streams(count);
  std::latch all_made(count);
  std::latch all_checked(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (StreamId& stream : streams) {
    threads.emplace_back([&] {
      const DeviceId device = affinity.bind();
      EXPECT_EQ(context(), context());
      EXPECT_EQ(context()->stream.device, device);
      stream = context()->stream.id;
      LazyBlock& scratch = context()->scratch;
      gpus.launch(context()->stream, reinterpret_cast<Address>(scratch.mutable_data()),
                  scratch.size());
      all_made.arrive_and_wait();
      EXPECT_EQ(allocated(device), 4 * LaunchContext::kScratchSize);
      all_checked.arrive_and_wait();
    });
  }
  threads.clear();
  EXPECT_EQ(std::set(streams.begin(), streams.end()).size(), count);
  for (const DeviceId device : platform.ids()) EXPECT_EQ(allocated(device), 0);
}

TEST_P(LaunchContextTest, AskingForOneBindsNothingAndTakesNoScratch) {
  EXPECT_EQ(context()->stream.device, GetParam() - 1);
  EXPECT_FALSE(affinity.bound());
  EXPECT_EQ(allocated(GetParam() - 1), 0);
  EXPECT_EQ(gpus.has_context(0), GetParam() == 1);
  affinity.bind();
  EXPECT_EQ(context()->stream.device, 0);
}

TEST_P(LaunchContextTest, AStreamServesALaterThreadOnceNobodyHoldsItsContext) {
  const auto of_a_new_thread = [this] {
    std::shared_ptr<LaunchContext> made;
    std::thread([&] { made = context(); }).join();
    return made;
  };
  const std::shared_ptr<LaunchContext> held = of_a_new_thread();
  const Stream second = of_a_new_thread()->stream;
  EXPECT_NE(second, held->stream);
  for (int i = 0; i < 10; ++i) EXPECT_EQ(of_a_new_thread()->stream, second);
}

TEST_P(LaunchContextTest, ABlockFilledInOneThreadIsReadAndFreedInAnotherAfterItsEnd) {
  Storage::Handle handle;
  std::thread([&] {
    handle = pools.storage().alloc(4_MiB, {Storage::Context::Kind::gpu, context()->stream});
    gpus.launch(context()->stream, reinterpret_cast<Address>(handle.data), handle.size);
  }).join();
  const Stream reader = gpus.create_stream(GetParam() - 1);
  gpus.launch(reader, reinterpret_cast<Address>(handle.data), handle.size);
  pools.storage().record_stream(handle, reader);
  pools.storage().free(handle);
  pools.storage().release_all(handle.context);
  EXPECT_EQ(pools.statistics(handle.context).reserved_bytes.current(), 0);
}

INSTANTIATE_TEST_SUITE_P(Devices, LaunchContextTest, testing::Values(1, 2, 8));

}  // namespace
}  // namespace keel
