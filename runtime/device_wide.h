// Calls about all the streams of a device, made so that they break no capture.
#pragma once

#include "runtime/driver.h"

namespace keel {

/// Sets `event` to finish after all the work now queued on the device. False if that cannot be
/// done now.
[[nodiscard]] bool record_all_streams(Driver& driver, DeviceId device, EventHandle event);

/// Whether an event that has just been recorded had no work before it. Even such an event can take
/// some microseconds to finish.
bool finishes_at_once(Driver& driver, DeviceId device, EventHandle event);

/// False also when that cannot be told.
bool is_device_idle(Driver& driver, DeviceId device);

/// Waits for all the work now queued on the device. The caller keeps announced captures from
/// starting on it meanwhile.
void wait_for_all_streams(Driver& driver, DeviceId device);

}  // namespace keel
