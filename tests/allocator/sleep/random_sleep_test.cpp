// Seeded programs that allocate under tags, spill, sleep and wake, while the driver fails at
// random.
#include <cmath>
#include <random>

#include "tests/support/allocator_test.h"
#include "tests/support/sleeper.h"

namespace keel {
namespace {

class RandomSleepTest : public testing::WithParamInterface<int>, public AllocatorTest {
 protected:
  RandomSleepTest()
      : AllocatorTest(kUsual, {.make_pool = PagedPool::factory(),
                               .spill = GetParam() % 2 == 0 ? 0 : 256_MiB}) {}

  std::size_t below(std::size_t bound) { return random() % bound; }
  Tag any_tag() { return std::array{Tag::none, Tag{2}, Tag{3}}.at(below(3)); }
  Sleeper::Block& any_block() {
    return *std::next(program.blocks().begin(), static_cast<int>(below(program.blocks().size())));
  }

  void allocate_any() {
    const auto size =
        static_cast<std::size_t>(std::exp2(10 + static_cast<double>(below(1800)) / 100));
    const auto make = [&] { program.allocate(size, any_tag(), below(2) == 0 ? compute : copy); };
    below(8) == 0 ? in_pool(pool, make) : make();
  }

  void inject_failure() {
    constexpr std::array kFallible = {Call::create_page, Call::create_host_page, Call::map,
                                      Call::allocate_pinned};
    constexpr std::array kOthers = {Call::copy, Call::fill, Call::record, Call::wait, Call::unmap};
    if (below(2) == 0) {
      gpu.inject(kOthers.at(below(kOthers.size())), Failure::error, below(6));
    } else {
      gpu.inject(kFallible.at(below(kFallible.size())),
                 below(2) == 0 ? Failure::error : Failure::out_of_memory, below(3));
    }
  }

  void step() {
    const std::size_t choice = below(100);
    if (choice < 45) {
      if (program.blocks().size() < 60) allocate_any();
    } else if (choice < 82) {
      if (!program.blocks().empty()) program.free(any_block());
    } else if (choice < 88) {
      gpu.finish(below(2) == 0 ? compute : copy);
    } else if (choice < 89) {
      allocator.empty_cache();
    } else {
      if (below(2) == 0) inject_failure();
      const Tags tags{any_tag(), any_tag()};
      choice < 93 ? program.sleep(tags, below(3) > 0) : program.wake(tags);
    }
  }

  const PoolId pool{0, 1};
  std::mt19937_64 random{static_cast<unsigned>(GetParam())};
  Sleeper program{gpu, allocator};
};

TEST_P(RandomSleepTest, NoBlockLosesItsContentsAndEverythingGoesBack) {
  allocator.mem_pools().retain(pool);
  int failures = 0;
  for (int i = 0; i < 10000 && !HasFailure(); ++i) {
    try {
      step();
    } catch (const OutOfMemory&) {
      ++failures;
    } catch (const DriverError&) {
      ++failures;
    }
    gpu.cancel_injections();
    ASSERT_TRUE(program.is_intact()) << "at step " << i;
    const Statistics now = allocator.monitor().statistics();
    ASSERT_LE(now.active_bytes.current() + now.split_bytes.current(),
              reserved() + gpu.host_page_bytes() + now.asleep_bytes);
    ASSERT_LE(gpu.host_page_bytes(), policy.spill);
  }
  EXPECT_GT(failures, 0);
  EXPECT_EQ(allocator.monitor().statistics().totals.spills > 0, policy.spill > 0);

  while (!program.blocks().empty()) program.free(program.blocks().front());
  allocator.mem_pools().release(pool);
  allocator.empty_cache();
  EXPECT_EQ(allocator.monitor().statistics().backed_bytes(), 0);
  EXPECT_EQ(reserved() + gpu.host_page_bytes() + gpu.mapping_count(), 0);
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomSleepTest, testing::Range(0, 6));

}  // namespace
}  // namespace keel
