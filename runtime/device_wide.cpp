#include "runtime/device_wide.h"

#include "runtime/event_pool.h"
#include "runtime/units.h"

namespace keel {

bool record_all_streams(Driver& driver, DeviceId device, EventHandle event) {
  bool recorded = false;
  driver.foreign_graphs().unless_capturing([&] { recorded = driver.record_device(event, device); });
  return recorded;
}

bool finishes_at_once(Driver& driver, DeviceId device, EventHandle event) {
  constexpr int kQueries = 16;
  for (int i = 0; i < kQueries; ++i) {
    if (driver.is_finished(device, event)) return true;
  }
  return false;
}

bool is_device_idle(Driver& driver, DeviceId device) {
  EventPool events(driver, device);
  const Event event = events.take();
  return record_all_streams(driver, device, *event) && finishes_at_once(driver, device, *event);
}

void wait_for_all_streams(Driver& driver, DeviceId device) {
  driver.open(device);  // Graphs cannot be counted before that.
  if (!driver.foreign_graphs().unless_capturing([] {})) {
    // Freeing a segment waits too, and is what PyTorch's allocator does beside such a capture.
    if (const std::optional<Address> segment = driver.allocate_segment(device, 2_MiB)) {
      return driver.free_segment(device, *segment);
    }
  }
  driver.wait_for_device(device);
}

}  // namespace keel
