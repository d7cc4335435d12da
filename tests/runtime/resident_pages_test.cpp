#include "runtime/resident_pages.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "runtime/units.h"

namespace keel {
namespace {

TEST(ResidentPages, EveryPageIsInMemoryWhateverTheNumberOfThreads) {
  constexpr std::size_t kSize = 11_MiB + 64_KiB;
  for (const std::size_t threads : {1, 4, 128}) {
    const std::shared_ptr<void> pages = map_resident_pages(kSize, 2_MiB, threads);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(pages.get()) % 2_MiB, 0);
    std::vector<unsigned char> resident(kSize / sysconf(_SC_PAGESIZE));
    ASSERT_EQ(mincore(pages.get(), kSize, resident.data()), 0);
    EXPECT_TRUE(std::ranges::all_of(resident, [](unsigned char page) { return page & 1U; }));
  }
}

TEST(ResidentPages, TheyAreUnmappedWithTheirLastPointer) {
  void* const start = map_resident_pages(2_MiB, 2_MiB, 1).get();
  unsigned char resident = 0;
  EXPECT_NE(mincore(start, 1, &resident), 0);
}

TEST(ResidentPages, ARefusalGivesNull) {
  EXPECT_EQ(map_resident_pages(std::size_t{1} << 60U, 2_MiB, 1), nullptr);
}

TEST(ResidentPages, PartsComeInOrderUntilOneIsRefused) {
  constexpr std::size_t kSize = 9_MiB;
  const std::shared_ptr<void> pages = map_pages(kSize, 2_MiB);
  const Range all{reinterpret_cast<std::uintptr_t>(pages.get()), kSize};
  for (const std::size_t accepted : {1, 5}) {
    std::vector<Range> parts;
    fault_in_parts(all, 2_MiB, /*threads=*/3, [&](Range part) {
      EXPECT_EQ(part.start, parts.empty() ? all.start : parts.back().end());
      parts.push_back(part);
      return parts.size() <= accepted;
    });
    EXPECT_EQ(parts.back().end(), all.start + (accepted == 1 ? 4_MiB : kSize));
  }
}

}  // namespace
}  // namespace keel
