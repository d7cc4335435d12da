#pragma once

#include <atomic>
#include <optional>

#include "runtime/per_thread.h"
#include "runtime/platform.h"

namespace keel {

/// Spreads threads over the devices. A thread is bound only when it asks, and then permanently.
class Affinity {
 public:
  explicit Affinity(const Platform& platform) : platform_(platform) {}

  /// The calling thread's device: at its first call, the next in turn.
  DeviceId bind() {
    if (const std::optional<DeviceId> device = bound()) return *device;
    const int count = platform_.count();
    if (count == 0) throw Error("The thread cannot be bound: this process sees no CUDA device.");
    return devices_.get() = static_cast<DeviceId>(turns_++ % count);
  }

  /// Nothing if the calling thread has never asked.
  std::optional<DeviceId> bound() const {
    const DeviceId* device = devices_.find();
    return device == nullptr ? std::nullopt : std::optional(*device);
  }

 private:
  const Platform& platform_;
  std::atomic<std::size_t> turns_ = 0;
  PerThread<DeviceId> devices_;
};

}  // namespace keel
