#include "plugin/memory/sleep_coordinator.h"

#include "plugin/compat/cuda_allocator.h"
#include "plugin/compat/persistent_blocks.h"

namespace keel {

std::optional<std::string> SleepCoordinator::sleep_blocker(Tag tag) {
  // PyTorch keeps an exported tensor's block until it hears that the receivers have dropped it.
  compat::run_free_memory_callbacks();
  for (const DeviceId device : allocators_.used()) {
    ipc_.withdraw_closed(device, tag);
    std::string reason = allocators_.on(device).sleep_controller().why_tag_cannot_sleep(tag);
    if (!reason.empty()) return reason;
  }
  return std::nullopt;
}

void SleepCoordinator::sleep(const Tags& tags, bool keep) {
  const HistoryRecorder::StackScope stack(recorder_, HistoryRecorder::Level::ALL);
  std::vector<DeviceId> devices = allocators_.used();
  // A device's statistics may have been read, or its limit set, with no context on it.
  std::erase_if(devices,
                [this](DeviceId device) { return !allocators_.on(device).monitor().is_in_use(); });
  // One GPU's kernels may be using another's memory.
  for (const DeviceId device : devices) static_cast<void>(allocators_.on(device).synchronize());
  ProcessState::instance().services().wait_for_releases();
  // If the host runs out of memory, that must happen before any device has gone to sleep.
  if (devices.size() > 1) {
    for (const DeviceId device : devices) {
      allocators_.on(device).sleep_controller().prepare_to_save(tags, keep,
                                                                compat::persistent_blocks(device));
    }
  }
  for (const DeviceId device : devices) {
    allocators_.on(device).sleep_controller().sleep(tags, keep, compat::persistent_blocks(device));
  }
}

void SleepCoordinator::wake(const Tags& tags, bool release_host) {
  const HistoryRecorder::StackScope stack(recorder_, HistoryRecorder::Level::ALL);
  for (const DeviceId device : allocators_.used())
    allocators_.on(device).sleep_controller().wake(tags, release_host);
}

}  // namespace keel
