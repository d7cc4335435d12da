// The methods of PyTorch's allocator interface that no Python call reaches on one GPU.
#include <c10/cuda/CUDACachingAllocator.h>
#include <dlfcn.h>

#include <cstdlib>
#include <numeric>
#include <vector>

#include "runtime/units.h"
#include "tests/support/gpu.h"

namespace keel {
namespace {

namespace caching = c10::cuda::CUDACachingAllocator;

class TorchInterfaceTest : public testing::Test {
 protected:
  void SetUp() override {
    int count = 0;
    if (cudaGetDeviceCount(&count) != cudaSuccess || count == 0) return skip_without_gpu();
    setenv("KEEL_ALLOCATOR", "paged", /*replace=*/1);
    ASSERT_NE(dlopen(KEEL_LIBRARY, RTLD_NOW), nullptr) << dlerror();
    ASSERT_EQ(caching::name(), "keel");
    caching::init(count);
    caching::emptyCache();
  }

  static c10::DataPtr allocate(std::size_t size) { return caching::get()->allocate(size); }
};

TEST_F(TorchInterfaceTest, ATrackerSeesABlocksLifeWithHistoryOff) {
  using Entry = caching::TraceEntry;
  const auto seen = std::make_shared<std::vector<Entry::Action>>();
  caching::attachAllocatorTraceTracker(
      [seen](const Entry& entry) { seen->push_back(entry.action_); });
  allocate(16_MiB);
  caching::emptyCache();
  EXPECT_FALSE(caching::isHistoryEnabled());
  EXPECT_EQ(*seen, (std::vector{Entry::SEGMENT_MAP, Entry::ALLOC, Entry::FREE_REQUESTED,
                                Entry::FREE_COMPLETED, Entry::SEGMENT_UNMAP}));
}

TEST_F(TorchInterfaceTest, ABlocksBaseAllocationIsItsPages) {
  const c10::DataPtr first = allocate(10_MiB);
  const c10::DataPtr second = allocate(10_MiB);
  std::size_t size = 0;
  EXPECT_EQ(caching::getBaseAllocation(second.get(), &size), first.get());
  EXPECT_EQ(size, 32_MiB);
  EXPECT_THROW(caching::getBaseAllocation(&size, nullptr), c10::Error);

  const auto sizes = caching::getExpandableSegmentSizes(0);
  ASSERT_EQ(sizes.size(), 1);
  EXPECT_EQ(sizes[0].total_size, 32_MiB);
}

TEST_F(TorchInterfaceTest, CacheInfoCountsCachedAndFreeMemoryWithinTheLimit) {
  std::size_t free = 0;
  std::size_t total = 0;
  ASSERT_EQ(cudaMemGetInfo(&free, &total), cudaSuccess);
  caching::setMemoryFraction((1_GiB + 0.5) / static_cast<double>(total), 0);
  const c10::DataPtr live = allocate(256_MiB);
  allocate(512_MiB);
  std::size_t largest = 0;
  caching::cacheInfo(0, &largest);
  EXPECT_EQ(largest, 768_MiB);
  caching::setMemoryFraction(1, 0);
}

TEST_F(TorchInterfaceTest, ACloneHasTheSameBytes) {
  std::vector<int> numbers(1000);
  std::iota(numbers.begin(), numbers.end(), 1);
  const std::size_t size = numbers.size() * sizeof(int);
  const c10::DataPtr original = allocate(size);
  ASSERT_EQ(cudaMemcpy(original.get(), numbers.data(), size, cudaMemcpyDefault), cudaSuccess);
  const c10::DataPtr clone = caching::get()->clone(original.get(), size);
  std::vector<int> copied(numbers.size());
  ASSERT_EQ(cudaMemcpy(copied.data(), clone.get(), size, cudaMemcpyDefault), cudaSuccess);
  EXPECT_EQ(copied, numbers);
}

}  // namespace
}  // namespace keel
