#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <vector>

#include "allocator/device/device_allocator.h"
#include "plugin/state/process_state.h"

namespace keel {

/// Each device's allocator, made at its first use, so that a process touches only its own GPUs.
/// What is set for all devices also reaches those that come later. None is ever destroyed.
class DeviceAllocators {
 public:
  DeviceAllocator& on(DeviceId device) {
    DeviceAllocator* made = device >= 0 && device < bound_ ? allocators_[device].load() : nullptr;
    return made != nullptr && cuda_is_usable() ? *made : create(device);
  }
  /// Null if the device has not been used.
  DeviceAllocator* find(DeviceId device) const { return allocators_[device]; }
  /// Devices from this one on have not been used.
  DeviceId bound() const { return bound_; }
  std::vector<DeviceId> used() const;
  bool cuda_is_usable() const { return bound_ == 0 || process_->cuda_is_usable(); }

  /// The live block that starts at `pointer`, and the memory behind it.
  /// @throws c10::Error if there is none.
  std::pair<Location, Backing> locate(void* pointer);

  /// PyTorch's memory fraction can lower KEEL_ALLOC_CONF's limit, but not raise it.
  void set_fraction(DeviceId device, double fraction);

  bool is_caching() const;
  void set_caching(bool enabled);
  void apply_torch_options();
  void configure_history(const History::Options& options);
  void attach_tracker(std::function<void(DeviceId, const History::Entry&)> tracker);

 private:
  DeviceAllocator& create(DeviceId device);
  Policy choose_policy(DeviceId device);
  static void apply_torch_options(DeviceAllocator& allocator);
  void warn_of_spill(DeviceId device);
  void attach(DeviceId device, DeviceAllocator& allocator, std::size_t tracker);

  std::atomic<DeviceId> bound_ = 0;
  ProcessState* process_ = nullptr;  ///< Set before the first allocator is.
  std::array<std::atomic<DeviceAllocator*>, kDeviceSlots> allocators_{};

  std::mutex mutex_;
  std::once_flag warned_of_fallback_;
  std::once_flag warned_of_spill_;
  std::atomic<bool> caching_ = true;
  History::Options history_;
  std::vector<std::function<void(DeviceId, const History::Entry&)>> trackers_;
};

}  // namespace keel
