#pragma once

#include <memory>
#include <set>

#include "allocator/device/device_allocator.h"
#include "allocator/paged/paged_pool.h"
#include "tests/support/simulated_test.h"

namespace keel {

/// An allocator, by default the paged one, on a simulated GPU of 1 GiB, which checks every block
/// that it hands out.
class AllocatorTest : public SimulatedTest {
 protected:
  static constexpr std::size_t kGpu = 1_GiB;
  static constexpr std::size_t kPage = PagedPool::kDefaultPageSize;

  static constexpr SimulatedGpus kUsual{2, {kGpu, 2_MiB}};
  static constexpr SimulatedGpus kWithoutVirtualMemory{2, {kGpu, 0}};

  explicit AllocatorTest(SimulatedGpus gpus = kUsual, Policy chosen = {PagedPool::factory()})
      : SimulatedTest(gpus), policy(std::move(chosen)) {}

  ~AllocatorTest() override {
    for (const Address block : claimed_) gpu.unclaim(0, block);
  }

  Range allocate(std::size_t size) { return allocate(size, compute); }
  Range allocate(std::size_t size, Stream stream) {
    const Range block{allocator.allocate(size, stream), size};
    gpu.claim(stream, block.start, size);
    claimed_.insert(block.start);
    return block;
  }
  void free(Range block) {
    gpu.unclaim(0, block.start);
    claimed_.erase(block.start);
    EXPECT_EQ(allocator.free(block.start), policy.rounding(block.size));
  }
  void launch(Stream stream, Range block) { gpu.launch(stream, block.start, block.size); }
  /// Allocates a block, queues work on it, and frees it.
  Range use_and_free(std::size_t size, Stream stream) {
    const Range block = allocate(size, stream);
    launch(stream, block);
    free(block);
    return block;
  }

  /// As PyTorch does it: the route comes first, and takes only what is allocated while capturing.
  void begin_capture(PoolId pool, Stream stream) {
    allocator.mem_pools().begin_routing(
        pool,
        [this](StreamId id) {
          return id != foreign.id && gpu.is_capturing({0, id});
        },
        stream);
    gpu.begin_capture(stream);
  }
  void end_capture(PoolId pool, Stream stream) {
    gpu.end_capture(stream);
    allocator.mem_pools().end_routing(pool);
    gpu.instantiate_graph();
  }
  /// As `use_mem_pool` does it.
  template <typename Action>
  auto in_pool(PoolId pool, Action action) {
    allocator.mem_pools().begin_routing(
        pool, [](StreamId) { return true; }, compute);
    const std::shared_ptr<void> end(nullptr, [&](void*) {
      allocator.mem_pools().end_routing(pool);
      allocator.mem_pools().release(pool);
    });
    return action();
  }

  bool share_memory(Range one, Range other) { return gpu.share_memory(0, one, other); }
  /// By the GPU's count, which the allocator's must match.
  std::size_t reserved() {
    const MemoryInfo memory = gpu.memory_info(0);
    const std::size_t bytes = memory.total - memory.free;
    EXPECT_EQ(allocator.monitor().statistics().reserved_bytes.current(), bytes);
    return bytes;
  }

  const Policy policy;
  /// Its captures are another library's, which no route accepts.
  const Stream foreign{0, gpu.create_stream().id, /*permanent=*/false};
  EventManager other_events{gpu, 1, Log(), EventManager::Polling::manual};
  std::function<void()> reclaim = [] {};
  std::function<void()> on_miss = [] {};
  int spills_told = 0;
  Stack stack;  ///< What the history takes for the caller's.
  DeviceAllocator allocator{gpu,
                            0,
                            events,
                            policy,
                            {[this] { on_miss(); }, [this] { reclaim(); }, [] { return 3_MiB; },
                             [this] {
                               return History::Caller{0, stack, "", ""};
                             },
                             [this] { ++spills_told; }}};

 private:
  std::set<Address> claimed_;
};

/// `segments` is what `paged` falls back to.
enum class Tested { paged, segments, round, naive, unpooled, guard };

inline SimulatedGpus gpus_for(Tested strategy) {
  return {2, {1_GiB, strategy == Tested::segments ? 0 : 2_MiB}};
}

inline Policy policy_for(Tested strategy) {
  constexpr std::size_t kReserve = 1_GiB / 20;
  if (strategy == Tested::round) return Policy::buckets(Rounding::round(4096, 20), kReserve);
  if (strategy == Tested::naive) return Policy::buckets(Rounding::naive(512), kReserve);
  if (strategy == Tested::guard) {
    return Policy::guard(
        [](const std::string& finding, const Stack&) { ADD_FAILURE() << finding; });
  }
  return strategy == Tested::unpooled ? Policy::unpooled() : Policy{PagedPool::factory()};
}

class EachStrategyTest : public testing::WithParamInterface<Tested>, public AllocatorTest {
 protected:
  EachStrategyTest() : AllocatorTest(gpus_for(GetParam()), policy_for(GetParam())) {}
};

}  // namespace keel

#define KEEL_FOR_EACH_STRATEGY(Suite)                                           \
  INSTANTIATE_TEST_SUITE_P(Paged, Suite, testing::Values(Tested::paged));       \
  INSTANTIATE_TEST_SUITE_P(Segments, Suite, testing::Values(Tested::segments)); \
  INSTANTIATE_TEST_SUITE_P(Round, Suite, testing::Values(Tested::round));       \
  INSTANTIATE_TEST_SUITE_P(Naive, Suite, testing::Values(Tested::naive));       \
  INSTANTIATE_TEST_SUITE_P(Unpooled, Suite, testing::Values(Tested::unpooled))
