#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/driver.h"

namespace keel {

/// The devices that this process can see. Only `memory` and `open` create a context.
///
/// A device that does not exist is an InvalidArgument.
class Platform {
 public:
  /// Any further ones are left out.
  static constexpr int kMaxDevices = 32;

  /// With no driver there is no device.
  explicit Platform(Driver* driver) : driver_(driver) {}

  int count() const;
  std::vector<DeviceId> ids() const;
  void check_exists(std::int64_t device) const;

  MemoryInfo memory(DeviceId device) const;
  /// One line, such as "cuda:0: NVIDIA H100 80GB HBM3, sm_90, 79.18 GiB".
  std::string describe(DeviceId device) const;

  /// Creates the contexts of the first `wanted` devices, and returns their ids.
  std::vector<DeviceId> open_first(int wanted) const;
  /// If any of them does not exist, none is opened.
  void open(std::span<const DeviceId> devices) const;

 private:
  Driver* const driver_;
};

}  // namespace keel
