#pragma once

#include <set>

#include "allocator/card_allocator.h"
#include "allocator/paged/paged_pool.h"
#include "tests/support/simulated_test.h"

namespace keel {

/// The paged allocator on a simulated card of 1 GiB, which checks every block that it hands out.
class AllocatorTest : public SimulatedTest {
 protected:
  static constexpr std::size_t kCard = 1_GiB;
  static constexpr std::size_t kPage = PagedPool::kDefaultPageSize;

  explicit AllocatorTest(bool can_record_device = true)
      : SimulatedTest({2, {kCard, 2_MiB}, can_record_device}) {}

  ~AllocatorTest() override {
    for (const Address block : claimed_) card.unclaim(0, block);
  }

  Extent allocate(std::size_t size) { return allocate(size, compute); }
  Extent allocate(std::size_t size, Stream stream) {
    const Extent block{allocator.allocate(size, stream), size};
    card.claim(stream, block.start, size);
    claimed_.insert(block.start);
    return block;
  }
  void free(Extent block) {
    card.unclaim(0, block.start);
    claimed_.erase(block.start);
    EXPECT_EQ(allocator.free(block.start), round_up(block.size, kAlignment));
  }
  void launch(Stream stream, Extent block) { card.launch(stream, block.start, block.size); }
  /// Allocates a block, queues work on it, and frees it.
  Extent use_and_free(std::size_t size, Stream stream) {
    const Extent block = allocate(size, stream);
    launch(stream, block);
    free(block);
    return block;
  }

  bool share_memory(Extent one, Extent other) { return card.share_memory(0, one, other); }
  /// By the card's count, which the allocator's must match.
  std::size_t held() {
    const std::size_t bytes = kCard - card.memory_info(0).free;
    EXPECT_EQ(allocator.statistics().reserved_bytes.current(), bytes);
    return bytes;
  }

  std::function<void()> reclaim = [] {};
  CardAllocator allocator{card, 0, events, PagedPool::factory(), {{}, [this] { reclaim(); }}};

 private:
  std::set<Address> claimed_;
};

}  // namespace keel
