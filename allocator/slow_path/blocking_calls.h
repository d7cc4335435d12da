#pragma once

#include <functional>
#include <map>
#include <vector>

#include "allocator/core/device_state.h"

namespace keel {

/// Makes the calls that must not be made under the device lock: those that wait for the GPU, take
/// the GIL or may free blocks. No other class releases the lock that its caller holds.
///
/// Each method is called with the lock held and returns with it held. Other threads may have
/// changed any of the DeviceState in between.
class BlockingCalls {
 public:
  /// `events` is the manager of the state's device.
  BlockingCalls(DeviceState& state, EventManager& events)
      : state_(state), events_(events), event_managers_{{state.device, &events}} {}

  /// Does nothing if `action` is empty.
  void call(const std::function<void()>& action);
  /// If one of the calls throws, the others are still made.
  void run(const SegmentCalls& calls);

  /// Hands the marks that RecordedFrees has made to their event managers. To be called after any of
  /// its methods that mark.
  void enqueue_marks();
  /// Names the manager of another device, on whose streams blocks are recorded.
  void add_event_manager(DeviceId device, EventManager& events) {
    event_managers_.emplace(device, &events);
  }
  /// Recycles the blocks whose marks have finished. Never waits for the GPU.
  void poll_events();

  void wait_for_event(StreamFences::Pending event);
  /// Afterwards, every block that was freed before the call is back in its pool and past its fence.
  /// The caller keeps captures from starting.
  void wait_for_device();
  /// Does that, and calls `then` under the lock before any capture can start. Does neither, and
  /// returns false, if a capture may be under way.
  bool wait_unless_capturing(const std::function<void()>& then = [] {});
  /// Waits until a capture may start.
  void wait_for_capture_guards() { state_.captures.wait_for_guards(state_.mutex); }

 private:
  DeviceState& state_;
  EventManager& events_;
  std::map<DeviceId, EventManager*> event_managers_;
};

}  // namespace keel
