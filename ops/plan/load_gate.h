#pragma once

#include <chrono>
#include <optional>

#include "runtime/driver.h"
#include "runtime/event_pool.h"

namespace keel {

/// Decides when a plan may load the kernels that were compiled for it.
///
/// Loading a module waits for all work on the GPU, and holds up every thread's launches meanwhile.
/// So it is done by a call that finds the GPU idle, and never in the background.
class LoadGate {
 public:
  /// A GPU that is never idle would keep the general kernels for good. If it has finished its work
  /// and been found busy again this often, for this long, one call waits for it.
  static constexpr int kMinProbes = 16;
  static constexpr std::chrono::seconds kPatience{10};

  LoadGate(Driver& driver, DeviceId device) : driver_(driver), events_(driver, device) {}

  /// After each launch that no graph captures.
  void note_launch(Stream stream);
  /// For each call once there is something to load.
  bool is_open(Stream stream, bool is_capturing);

 private:
  Driver& driver_;
  EventPool events_;
  std::optional<Event> last_launch_;
  std::optional<Event> probe_;  ///< Of all streams, or of the caller's where that cannot be had.
  int probes_ = 0;
  Driver::Time first_probe_;
};

}  // namespace keel
