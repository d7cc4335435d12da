// Under torchrun every rank sees every GPU, and a context on another's would take its memory.
#include "tests/support/allocator_test.h"
#include "tests/support/gpu_storage.h"

namespace keel {
namespace {

class RankTest : public testing::TestWithParam<Tested> {
 protected:
  using Kind = Storage::Context::Kind;

  static constexpr DeviceId kOwn = 1;

  void use(Storage& storage, Kind kind) {
    const Storage::Handle block = storage.alloc(8_MiB, {kind, compute});
    gpus.launch(copy);
    storage.record_stream(block, copy);
    storage.free(block);
  }

  void capture(DeviceAllocator& allocator) {
    const PoolId pool{0, 1};
    allocator.mem_pools().begin_routing(
        pool,
        [this](StreamId id) {
          return gpus.is_capturing({kOwn, id});
        },
        compute);
    gpus.begin_capture(compute);
    allocator.free(allocator.allocate(8_MiB, compute));
    gpus.end_capture(compute);
    allocator.mem_pools().end_routing(pool);
    allocator.mem_pools().release(pool);
  }

  SimulatedDriver gpus{{3, gpus_for(GetParam()).properties}};
  const Stream compute = gpus.create_stream(kOwn);
  const Stream copy = gpus.create_stream(kOwn);
};

TEST_P(RankTest, TouchesNoGpuButItsOwnFromStartToEnd) {
  {
    GpuStorage pools(gpus, policy_for(GetParam()));
    DeviceAllocator& allocator = pools.allocator(kOwn);
    for (const Kind kind : {Kind::gpu, Kind::pinned}) use(pools.storage(), kind);
    capture(allocator);
    EXPECT_THROW(allocator.allocate(2_GiB, copy), OutOfMemory);
    allocator.monitor().snapshot(std::nullopt, true);
    for (const Kind kind : {Kind::gpu, Kind::pinned}) pools.storage().release_all({kind, compute});
    if (GetParam() == Tested::paged) {
      const Tag tag{1};
      const Address weights = allocator.allocate(8_MiB, compute, tag);
      allocator.sleep_controller().sleep({tag}, /*keep=*/true);
      allocator.sleep_controller().wake({tag}, /*release_host=*/true);
      allocator.free(weights);
    }
  }
  for (DeviceId device = 0; device < gpus.device_count(); ++device) {
    EXPECT_EQ(gpus.has_context(device), device == kOwn) << device;
  }
  EXPECT_EQ(gpus.misuses(), std::vector<std::string>());
}

KEEL_FOR_EACH_STRATEGY(RankTest);
INSTANTIATE_TEST_SUITE_P(Guard, RankTest, testing::Values(Tested::guard));

}  // namespace
}  // namespace keel
