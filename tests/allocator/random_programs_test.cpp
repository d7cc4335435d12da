// Seeded random programs. The simulated card does most of the checking.
#include <cmath>
#include <random>
#include <thread>

#include "tests/support/allocator_test.h"

namespace keel {
namespace {

class RandomProgram {
 public:
  RandomProgram(SimulatedDriver& card, CardAllocator& allocator, EventManager& events, int seed)
      : card_(card), allocator_(allocator), events_(events), random_(seed) {
    for (int i = 0; i < 4; ++i) streams_.push_back(card.create_stream());
    streams_.back().permanent = false;
  }

  void step(bool with_failures) {
    const std::size_t choice = below(1000);
    if (choice < 420 && live_.size() < 60) {
      allocate();
    } else if (choice < 780) {
      if (!live_.empty()) free(below(live_.size()));
    } else if (choice < 840) {
      if (!live_.empty()) use_on_another_stream(live_[below(live_.size())]);
    } else if (choice < 980) {
      card_.finish(any_stream());
    } else if (choice < 990) {
      card_.pass_time(StreamFences::kPatience);
    } else if (choice < 992) {
      allocator_.empty_cache();
    } else if (with_failures) {
      inject_failure();
    }
  }

  void free_everything() {
    while (!live_.empty()) free(0);
  }

 private:
  std::size_t below(std::size_t bound) { return random_() % bound; }
  Stream any_stream() { return streams_[below(streams_.size())]; }

  void allocate() {
    const auto size =
        static_cast<std::size_t>(std::exp2(8 + static_cast<double>(below(2000)) / 100));
    const Stream stream = any_stream();
    try {
      live_.push_back({allocator_.allocate(size, stream), size});
    } catch (const OutOfMemory&) {
      return;
    } catch (const DriverError&) {
      return;
    }
    card_.claim(stream, live_.back().start, size);
    card_.launch(stream, live_.back().start, size);
  }

  void use_on_another_stream(Extent block) {
    const Stream stream = any_stream();
    card_.launch(stream, block.start, block.size);
    allocator_.record_stream(block.start, stream, events_);
  }

  void free(std::size_t index) {
    card_.unclaim(0, live_[index].start);
    EXPECT_TRUE(allocator_.free(live_[index].start));
    live_[index] = live_.back();
    live_.pop_back();
  }

  void inject_failure() {
    using Driver = SimulatedDriver;
    card_.inject(below(2) == 0 ? Driver::Call::create_page : Driver::Call::map,
                 below(2) == 0 ? Driver::Failure::error : Driver::Failure::out_of_memory, below(4));
  }

  SimulatedDriver& card_;
  CardAllocator& allocator_;
  EventManager& events_;
  std::mt19937_64 random_;
  std::vector<Stream> streams_;
  std::vector<Extent> live_;
};

class RandomProgramTest : public AllocatorTest, public testing::WithParamInterface<int> {};

TEST_P(RandomProgramTest, NeverMisusesTheCardAndGivesEverythingBack) {
  RandomProgram program(card, allocator, events, GetParam());
  for (int i = 0; i < 25000; ++i) {
    program.step(/*with_failures=*/true);
    const Statistics now = allocator.statistics();
    ASSERT_LE(now.allocated_bytes.current(), now.active_bytes.current());
    ASSERT_LE(now.active_bytes.current() + now.split_bytes.current(), held());
  }
  EXPECT_GT(allocator.statistics().totals.out_of_memory_errors, 0);
  program.free_everything();
  allocator.empty_cache();
  EXPECT_EQ(held(), 0);
  EXPECT_EQ(card.mapping_count(), 0);
  EXPECT_EQ(allocator.statistics().split_pages.current(), 0);
}

TEST_P(RandomProgramTest, ThreadsShareOneAllocatorWithThePoller) {
  EventManager background(card, 0, Log());
  CardAllocator shared(card, 0, background, PagedPool::factory());
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int thread = 0; thread < 4; ++thread) {
      threads.emplace_back([&, seed = 10 * GetParam() + thread] {
        RandomProgram program(card, shared, background, seed);
        for (int i = 0; i < 1500; ++i) program.step(/*with_failures=*/false);
        program.free_everything();
      });
    }
  }
  shared.empty_cache();
  EXPECT_EQ(card.memory_info(0).free, kCard);
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomProgramTest, testing::Range(0, 4));

}  // namespace
}  // namespace keel
