#pragma once

#include <gtest/gtest.h>

#include <list>

#include "allocator/device/device_allocator.h"
#include "allocator/sleep/sleep_controller.h"
#include "runtime/simulated/simulated_driver.h"

namespace keel {

/// A program whose blocks have tags and contents. It knows what each should hold, and tells the
/// simulated GPU which are in use, so that the GPU checks the rest.
class Sleeper {
 public:
  struct Block {
    Range range;
    Tag tag{};
    Stream stream;
    std::byte value{};
    bool asleep = false;
  };

  Sleeper(SimulatedDriver& gpu, DeviceAllocator& allocator) : gpu_(gpu), allocator_(allocator) {}
  Sleeper(const Sleeper&) = delete;
  Sleeper& operator=(const Sleeper&) = delete;
  ~Sleeper() {
    for (const Block& block : blocks_) {
      if (!block.asleep) gpu_.unclaim(0, block.range.start);
    }
  }

  std::list<Block>& blocks() { return blocks_; }

  /// Filled with a value of its own, and with work queued on it.
  Block& allocate(std::size_t size, Tag tag, Stream stream) {
    const Range range{allocator_.allocate(size, stream, tag), size};
    gpu_.claim(stream, range.start, size);
    gpu_.launch(stream, range.start, size);
    const auto value = static_cast<std::byte>(1 + made_++ % 200);
    gpu_.write(range, value);
    return blocks_.emplace_back(Block{range, tag, stream, value});
  }
  void free(Block& block) {
    if (!block.asleep) gpu_.unclaim(0, block.range.start);
    EXPECT_GT(allocator_.free(block.range.start), 0);
    blocks_.remove_if([address = &block](const Block& other) { return &other == address; });
  }

  /// A sleep that the driver fails may have got anywhere, so it is tried until it succeeds.
  void sleep(const Tags& tags, bool keep, std::span<const Address> resident = {}) {
    std::vector<Block*> leaving;
    for (Block& block : blocks_) {
      const bool stays = std::ranges::count(resident, block.range.start) > 0;
      if (!block.asleep && tags.contains(block.tag) && !stays) leaving.push_back(&block);
    }
    for (const Block* block : leaving) gpu_.unclaim(0, block->range.start);
    for (bool done = false; !done;) {
      try {
        allocator_.sleep_controller().sleep(tags, keep, resident);
        done = true;
      } catch (const DriverError&) {
        gpu_.cancel_injections();
      } catch (const Error&) {
        for (const Block* block : leaving) claim(*block);
        throw;
      }
    }
    for (Block* block : leaving) {
      block->asleep = true;
      if (!keep && block->range.size >= SleepController::kMinDroppedSize)
        block->value = std::byte{0};
    }
  }
  void wake(const Tags& tags, bool release_host = false) {
    allocator_.sleep_controller().wake(tags, release_host);
    for (Block& block : blocks_) {
      if (tags.contains(block.tag) && std::exchange(block.asleep, false)) claim(block);
    }
  }

  /// Whether every block that is awake holds what it should.
  testing::AssertionResult is_intact() {
    for (const Block& block : blocks_) {
      const std::vector<SimulatedBytes::Run> expected{{block.range.size, block.value}};
      if (block.asleep || gpu_.contents(block.range) == expected) continue;
      return testing::AssertionFailure() << "a block of " << block.range.size << " has changed";
    }
    return testing::AssertionSuccess();
  }

 private:
  void claim(const Block& block) { gpu_.claim(block.stream, block.range.start, block.range.size); }

  SimulatedDriver& gpu_;
  DeviceAllocator& allocator_;
  std::list<Block> blocks_;
  int made_ = 0;
};

}  // namespace keel
