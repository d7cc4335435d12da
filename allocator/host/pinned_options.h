#pragma once

#include <functional>
#include <limits>
#include <optional>

#include "runtime/driver.h"

namespace keel {

/// Page-locked memory, and how to give it back. That waits for the device.
struct PinnedMemory {
  Address start = 0;
  std::function<void()> unpin;
};

/// The pinned options of PYTORCH_ALLOC_CONF. They can change at any time, so each request brings
/// them, and they apply to the segments that it makes.
struct PinnedOptions {
  static constexpr std::size_t kNoLimit = std::numeric_limits<std::size_t>::max();

  /// If set, this is called in place of `Driver::allocate_pinned`.
  std::function<std::optional<PinnedMemory>(DeviceId, std::size_t size)> pin = nullptr;
  /// The size of a segment that is pinned once, serves any requests and is never given back.
  std::size_t reserve = 0;
  /// The segment of a larger block is only rounded up to whole pages.
  std::size_t max_rounded = kNoLimit;
  /// Nor is that of a block larger than this, and it goes back as soon as it is unused.
  std::size_t max_cached = kNoLimit;
};

}  // namespace keel
