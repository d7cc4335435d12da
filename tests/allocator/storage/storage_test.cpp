// Storage and lazy blocks under each strategy, on each GPU.
#include <array>
#include <deque>

#include "allocator/paged/paged_pool.h"
#include "allocator/storage/lazy_block.h"
#include "tests/support/expectations.h"
#include "tests/support/gpu_storage.h"
#include "tests/support/test_gpu.h"

namespace keel {
namespace {

class StorageContract : public OnEachGpu {
 protected:
  using Kind = Storage::Context::Kind;

  void SetUp() override {
    OnEachGpu::SetUp();
    if (gpu) on_gpu = {Kind::gpu, gpu->create_stream()};
  }

  static Policy naive() { return Policy::buckets(Rounding::naive(4096), 0); }
  static Policy round(int cutoff = 24) { return Policy::buckets(Rounding::round(4096, cutoff), 0); }
  static std::vector<Policy> caching() { return {{PagedPool::factory()}, round(), naive()}; }
  static std::vector<Policy> all() {
    std::vector<Policy> policies = caching();
    policies.push_back(Policy::unpooled());
    return policies;
  }
  std::array<Storage::Context, 3> contexts() const {
    return {{{}, {Kind::pinned, on_gpu.stream}, on_gpu}};
  }

  Storage& start(const Policy& policy) { return pools.emplace(driver(), policy).storage(); }
  std::size_t held(Storage::Context context) {
    return pools->statistics(context).reserved_bytes.current();
  }
  /// What a request takes from the driver.
  std::size_t cost_of(std::size_t size) {
    pools->storage().release_all(on_gpu);
    LazyBlock block(pools->storage(), size, on_gpu);
    block.mutable_data();
    return held(on_gpu);
  }

  Storage::Context on_gpu;
  std::optional<GpuStorage> pools;
};

TEST_P(StorageContract, AHandleReportsItsContextAndSizeAlsoWhenReused) {
  for (const Policy& policy : all()) {
    Storage& storage = start(policy);
    for (const Storage::Context context : contexts()) {
      for (const std::size_t size : {1024, 1000}) {
        const Storage::Handle handle = storage.alloc(size, context);
        EXPECT_NE(handle.data, nullptr);
        EXPECT_EQ(handle.size, size);
        EXPECT_EQ(handle.context, context);
        storage.free(handle);
      }
    }
  }
}

TEST_P(StorageContract, SizeZeroIsNullAndFreeingItDoesNothing) {
  Storage& storage = start(round());
  for (const Storage::Context context : contexts()) {
    const Storage::Handle handle = storage.alloc(0, context);
    EXPECT_EQ(handle.data, nullptr);
    EXPECT_EQ(handle.context, context);
    storage.free(handle);
    storage.direct_free(handle);
    EXPECT_EQ(pools->statistics(context).reserved_bytes.peak(), 0);
  }
}

TEST_P(StorageContract, FreeingAndAskingForTheSameSizeGivesTheSameAddress) {
  for (const Policy& policy : caching()) {
    Storage& storage = start(policy);
    for (const std::size_t size : {32_KiB, 3_MiB, 100_MiB + 1}) {
      storage.alloc(size, on_gpu);
      const Storage::Handle first = storage.alloc(size, on_gpu);
      storage.free(first);
      EXPECT_EQ(storage.alloc(size, on_gpu).data, first.data) << size;
    }
  }
}

TEST_P(StorageContract, NaiveRoundsToItsUnitAndAboveTwoMebibytesToThat) {
  start(naive());
  EXPECT_EQ(cost_of(1), 4096);
  EXPECT_EQ(cost_of(3 * 4096 - 1), 3 * 4096);
  EXPECT_EQ(cost_of(2_MiB), 2_MiB);
  EXPECT_EQ(cost_of(2_MiB + 1), 4_MiB);
  EXPECT_EQ(cost_of(5_MiB), 6_MiB);
}

TEST_P(StorageContract, RoundTakesPowersOfTwoUpToItsCutoffAndMultiplesAbove) {
  start(round());
  EXPECT_EQ(cost_of(1), 4096);
  EXPECT_EQ(cost_of(3 * 4096 - 1), 4 * 4096);
  EXPECT_EQ(cost_of(9_MiB), 16_MiB);
  EXPECT_EQ(cost_of(33_MiB), 48_MiB);

  Storage& storage = start(round(20));
  for (const auto& [one, other] : {std::pair(32, 4095), {2097153, 3145728}}) {
    const Storage::Handle first = storage.alloc(one, on_gpu);
    storage.free(first);
    EXPECT_EQ(storage.alloc(other, on_gpu).data, first.data);
  }
}

TEST_P(StorageContract, UnpooledGoesStraightToTheDriver) {
  Storage& storage = start(Policy::unpooled());
  pools->allocator().set_caching(true);
  for (int count = 1; count <= 3; ++count) {
    const Storage::Handle handle = storage.alloc(5_MiB, on_gpu);
    EXPECT_EQ(held(on_gpu), 5_MiB);
    storage.free(handle);
    EXPECT_EQ(held(on_gpu), 0);
    EXPECT_EQ(pools->statistics(on_gpu).totals.maps, count);
  }
}

TEST_P(StorageContract, TheCacheIsReleasedRatherThanCutIntoTheReserve) {
  Storage& storage =
      start(Policy::buckets(Rounding::naive(4096), driver().properties(0).total_memory));
  const Storage::Handle first = storage.alloc(8_MiB, on_gpu);
  storage.free(first);
  const Storage::Handle again = storage.alloc(8_MiB, on_gpu);
  EXPECT_EQ(pools->statistics(on_gpu).totals.maps, 1);
  storage.free(again);
  storage.alloc(4_MiB, on_gpu);
  EXPECT_EQ(held(on_gpu), 4_MiB);
}

TEST_P(StorageContract, DirectFreeReturnsOneBlockAndReleaseAllTheRest) {
  Storage& storage = start(naive());
  for (const Storage::Context context : contexts()) {
    const Storage::Handle cached = storage.alloc(8_MiB, context);
    const Storage::Handle direct = storage.alloc(4_MiB, context);
    storage.free(cached);
    storage.direct_free(direct);
    EXPECT_EQ(held(context), 8_MiB);
    storage.release_all(context);
    EXPECT_EQ(held(context), 0);
  }
}

TEST_P(StorageContract, ADoubleFreeIsCaughtEvenAfterTheAddressIsReused) {
  Storage& storage = start(round());
  for (const Storage::Context context : contexts()) {
    const Storage::Handle stale = storage.alloc(4096, context);
    storage.free(stale);
    const Storage::Handle live = storage.alloc(4096, context);
    EXPECT_TRUE(throws<InvalidArgument>([&] { storage.free(stale); }, "freed already"));
    EXPECT_THROW(storage.direct_free(stale), InvalidArgument);
    EXPECT_EQ(pools->statistics(context).requested_bytes.current(), 4096);
    storage.free(live);
  }
}

TEST_P(StorageContract, MemoryIsNotReusedUnderAnotherStreamsWork) {
  Storage& storage = start(round());
  const Stream other = gpu->create_stream();
  for (const Storage::Context context : {on_gpu, {Kind::pinned, on_gpu.stream}}) {
    const Storage::Handle first = storage.alloc(4096, context);
    gpu->hold(other);
    storage.record_stream(first, other);
    storage.free(first);
    const Storage::Handle second = storage.alloc(4096, context);
    gpu->finish(other);
    EXPECT_NE(second.data, first.data);
    storage.free(second);
  }
}

TEST_P(StorageContract, ABlockTakesNoMemoryUntilItIsWritten) {
  Storage& storage = start(round());
  EXPECT_EQ(LazyBlock(storage, 1_GiB, on_gpu).size(), 1_GiB);
  LazyBlock block(storage, 1000, on_gpu);
  EXPECT_EQ(block.data(), nullptr);
  EXPECT_EQ(pools->statistics(on_gpu).reserved_bytes.peak(), 0);
  void* const data = block.mutable_data();
  EXPECT_EQ(block.mutable_data(), data);
  EXPECT_EQ(block.data(), data);
  EXPECT_EQ(pools->statistics(on_gpu).allocations.all().added, 1);
}

TEST_P(StorageContract, RequestedBytesAreCountedApartFromRoundedAndReservedOnes) {
  for (const Policy& policy : all()) {
    Storage& storage = start(policy);
    for (const auto& sizes : {std::vector<std::size_t>{1536}, {1024}, {512}, {128, 256, 3, 24}}) {
      std::deque<LazyBlock> blocks;
      std::size_t requested = 0;
      std::size_t rounded = 0;
      for (const std::size_t size : sizes) {
        blocks.emplace_back(storage, size, on_gpu).mutable_data();
        requested += size;
        rounded += policy.rounding(size);
      }
      EXPECT_EQ(pools->statistics(on_gpu).requested_bytes.current(), requested);
      EXPECT_EQ(pools->statistics(on_gpu).allocated_bytes.current(), rounded);
      EXPECT_GE(held(on_gpu), rounded);
    }
    EXPECT_EQ(pools->statistics(on_gpu).requested_bytes.current(), 0);
  }
}

KEEL_ON_EACH_GPU(StorageContract);

}  // namespace
}  // namespace keel
