#include "allocator/replay/replay.h"

#include <gtest/gtest.h>

#include "allocator/paged/paged_pool.h"

namespace keel {
namespace {

constexpr std::array<TraceEvent, 4> kSmallTrace{{{0, 32_MiB}, {1, 16_MiB}, {0, 0}, {2, 20_MiB, 1}}};

TEST(ReplayTest, GivesThePeaksOfEachStretch) {
  Replay replay({PagedPool::factory()}, 1_GiB);
  const Replay::Peaks first = replay.run(std::span(kSmallTrace).first(3));
  const Replay::Peaks second = replay.run(std::span(kSmallTrace).subspan(3));
  EXPECT_EQ(std::tuple(first.live, first.reserved), std::tuple(48_MiB, 48_MiB));
  EXPECT_EQ(std::tuple(second.live, second.reserved), std::tuple(36_MiB, 48_MiB));
}

TEST(ReplayTest, ATraceThatDoesNotFitThrows) {
  EXPECT_THROW(Replay({PagedPool::factory()}, 32_MiB).run(kSmallTrace), OutOfMemory);
}

TEST(ReplayTest, APoolsFreeMemoryServesOnlyThatPool) {
  const std::vector<TraceEvent> trace{{0, 32_MiB, 0, 1}, {0, 0}, {1, 32_MiB},
                                      {2, 32_MiB, 0, 1}, {1, 0}, {3, 32_MiB, 0, 2}};
  EXPECT_EQ(Replay({PagedPool::factory()}, 1_GiB).run(trace).reserved, 96_MiB);
  const std::vector<TraceEvent> growing{{0, 32_MiB, 0, 1}, {0, 0}, {1, 48_MiB, 0, 1}};
  EXPECT_THROW(Replay(Policy::unpooled(), 64_MiB).run(growing), OutOfMemory);
}

}  // namespace
}  // namespace keel
