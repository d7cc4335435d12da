#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

#include "allocator/device/device_allocator.h"

namespace keel {

/// `throw_on_cudamalloc_oom`, which PyTorch has since 2.12. Any thread may call it.
///
/// Keel never asks the driver for more than the memory fraction, with or without that option. What
/// it adds is that a request over the limit counts as rejected and not as out of memory, and goes
/// to other observers.
class OomRejections {
 public:
  using Observer = std::function<void(std::int64_t device, std::size_t size, std::size_t reserved,
                                      std::size_t total)>;

  void attach(Observer observer);
  /// For a request that has failed with `message`. If it is a rejection, this calls the observers.
  /// @throws c10::OutOfMemoryError after that.
  void throw_if_rejected(std::size_t size, DeviceId device, DeviceAllocator& allocator,
                         const char* message);
  std::int64_t count(DeviceId device);
  void reset_count(DeviceId device);

 private:
  std::mutex mutex_;
  std::vector<Observer> observers_;
  std::map<DeviceId, std::int64_t> counts_;
};

}  // namespace keel
