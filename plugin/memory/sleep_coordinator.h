#pragma once

#include <optional>
#include <string>

#include "plugin/memory/cuda_ipc.h"
#include "plugin/memory/device_allocators.h"
#include "plugin/memory/history_recorder.h"

namespace keel {

/// Puts tags to sleep, and wakes them, on all the devices that Keel has served. DeviceAllocator
/// describes the arguments.
class SleepCoordinator {
 public:
  SleepCoordinator(DeviceAllocators& allocators, CudaIpc& ipc, const HistoryRecorder& recorder)
      : allocators_(allocators), ipc_(ipc), recorder_(recorder) {}

  /// What keeps the tag from sleeping, if anything does.
  std::optional<std::string> sleep_blocker(Tag tag);
  void sleep(const Tags& tags, bool keep);
  void wake(const Tags& tags, bool release_host);

 private:
  DeviceAllocators& allocators_;
  CudaIpc& ipc_;
  const HistoryRecorder& recorder_;
};

}  // namespace keel
