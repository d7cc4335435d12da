// The two structures of the hit path, against the standard library's.
#include "allocator/common/free_ranges.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace keel {
namespace {

TEST(FlatMapTest, AgreesWithAnOrderedMap) {
  std::mt19937_64 random(1);
  FlatMap<int> table;
  std::map<std::uint64_t, int> model;
  for (int step = 1; step < 60000; ++step) {
    const std::uint64_t key = random() % 9000 * 512;
    if (random() % 3 > 0) {
      table[key] = model[key] = step;
    } else {
      const auto removed = model.extract(key);
      ASSERT_EQ(table.take(key), removed ? removed.mapped() : 0);
    }
    ASSERT_EQ(table.size(), model.size());
  }
  table.for_each([&](std::uint64_t key, int value) { EXPECT_EQ(model.at(key), value); });
  for (const auto& [key, value] : model) ASSERT_NE(table.find(key), nullptr);
}

/// The smallest run of at least `size` free units, the lowest such.
std::size_t best_fit_in(const std::vector<bool>& is_free, std::size_t size) {
  Range best{FreeRanges::kNoFit, is_free.size() + 1};
  for (std::size_t start = 0, end = 0; start < is_free.size(); start = ++end) {
    while (end < is_free.size() && is_free[end]) ++end;
    if (end - start >= size && end - start < best.size) best = {start, end - start};
  }
  return best.start;
}

TEST(FreeRangesTest, GivesTheLowestBestFitWhateverCameBefore) {
  std::mt19937 random(2);
  std::vector<bool> is_free(3000, true);
  const auto set = [&](Range range, bool value) {
    for (std::size_t at = range.start; at < range.end(); ++at) is_free[at] = value;
  };
  FreeRanges ranges;
  ranges.add({0, is_free.size()});
  std::vector<Range> taken;
  for (int step = 0; step < 8000; ++step) {
    const std::size_t size = 1 + random() % (step % 2 == 0 ? 4 : 100);
    const std::size_t anywhere = random() % is_free.size();
    if (random() % 100 < 45 && !taken.empty()) {
      std::swap(taken[random() % taken.size()], taken.back());
      ranges.add(taken.back());
      set(taken.back(), true);
      taken.pop_back();
    } else if (step % 7 == 0 && is_free[anywhere]) {
      ranges.remove(taken.emplace_back(Range{anywhere, 1}));
      set(taken.back(), false);
    } else {
      const std::size_t start = ranges.take_best_fit(size);
      ASSERT_EQ(start, best_fit_in(is_free, size));
      if (start != FreeRanges::kNoFit) set(taken.emplace_back(Range{start, size}), false);
    }
  }
  for (const Range& range : taken) ranges.add(range);
  ASSERT_EQ(ranges.at_least(1).size(), 1);
  EXPECT_EQ(ranges.at_least(1)[0].size, is_free.size());
}

TEST(FreeRangesTest, TellsHugeSizesApart) {
  constexpr std::size_t kHuge = std::size_t{1} << 56U;
  FreeRanges ranges;
  ranges.add({0, kHuge});
  EXPECT_EQ(ranges.take_best_fit(kHuge + 1), FreeRanges::kNoFit);
  EXPECT_EQ(ranges.take_best_fit(kHuge), 0);
}

TEST(FreeRangesTest, TheBackOfAShortRangeAtTheOpenEndIsLeftAlone) {
  FreeRanges ranges;
  ranges.set_open_end(100);
  ranges.add({60, 40});
  EXPECT_EQ(ranges.take_back_of_best_fit(10, /*min_open=*/41), FreeRanges::kNoFit);
  EXPECT_EQ(ranges.take_back_of_best_fit(10, /*min_open=*/40), 90);
  EXPECT_EQ(ranges.take_back_of_best_fit(10, /*min_open=*/41), 80);
  EXPECT_EQ(ranges.at_least(1), (std::vector<Range>{{60, 20}}));
}

}  // namespace
}  // namespace keel
