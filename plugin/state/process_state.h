#pragma once

#include <array>
#include <atomic>
#include <exception>
#include <functional>
#include <mutex>
#include <string_view>
#include <vector>

#include "ops/captured_plans.h"
#include "ops/plan_cache.h"
#include "plugin/cuda_support.h"
#include "plugin/services.h"
#include "plugin/settings.h"
#include "runtime/event_manager.h"

namespace keel {

/// As many as PyTorch's device index can name.
constexpr int kDeviceSlots = 128;

/// Keel's state in this process: the settings, the chosen strategy and each device's services.
///
/// It is made when the library loads, without starting CUDA and without throwing. It is never
/// destroyed, because tensors are freed until the very end.
class ProcessState {
 public:
  struct Device {
    Device(ProcessState& runtime, DeviceId id);
    /// For copies to the host of data that is ready. It is never made to wait for another stream.
    Stream read_stream();

    const DeviceProperties properties;
    const bool can_compile_kernels;
    EventManager events;
    CapturedPlans captured_plans;
    PlanCache plans;

   private:
    const DeviceId id_;
    std::once_flag made_read_stream_;
    Stream read_stream_;
  };

  static ProcessState& instance();

  /// Throws what went wrong while the library loaded.
  void check_loaded() const;
  /// Throws that too, and if the settings were left waiting for an `install` that never came.
  void check_usable() const;

  /// Chooses the allocator. Once CUDA has started, only the one in use can be chosen.
  void install(Strategy strategy);
  void install(std::string_view name);

  const Settings& settings() const { return settings_; }
  Strategy strategy() const { return strategy_; }
  Log log() const { return Log(settings_.log_level); }
  Driver& driver() const;
  /// Made on first use, with no CUDA context.
  Device& device(DeviceId id);
  /// Those that have been made, or none once CUDA is not usable.
  std::vector<DeviceId> used_devices() const;
  EventManager::Counts event_counts() const;
  /// Throws as `check_usable` does.
  Services& services();

  /// False in a forked child and once the process is exiting. No CUDA call may be made then.
  bool cuda_is_usable() const { return !cuda_is_gone_.load(std::memory_order_relaxed); }
  void check_cuda_is_usable() const;
  /// Runs `action` as the process exits, before CUDA shuts down, but not in a forked child.
  void at_exit(std::function<void()> action);

 private:
  ProcessState();
  void load();
  void watch_for_fork_and_exit();

  Settings settings_;
  std::exception_ptr load_error_;
  Gpus gpus_;
  std::optional<Services> services_;
  std::atomic<Strategy> strategy_ = Strategy::native;
  std::atomic<bool> cuda_is_gone_ = false;

  std::mutex mutex_;
  std::vector<std::function<void()>> exit_actions_;
  std::once_flag warned_;
  std::once_flag watching_;
  std::array<std::atomic<Device*>, kDeviceSlots> devices_{};
};

}  // namespace keel
