#include "ops/plan/load_gate.h"

#include "runtime/device_wide.h"

namespace keel {

void LoadGate::note_launch(Stream stream) {
  if (!last_launch_) last_launch_ = events_.take();
  driver_.record(**last_launch_, stream);
}

bool LoadGate::is_open(Stream stream, bool is_capturing) {
  const auto is_finished = [&](const std::optional<Event>& event) {
    return !event || driver_.is_finished(stream.device, **event);
  };
  if (!is_finished(probe_)) return false;
  // A graph keeps its kernels for good, and asking about the whole GPU would break the capture. If
  // the calls that warmed up have finished, the program has most likely waited for the GPU since.
  if (is_capturing) return last_launch_ && is_finished(last_launch_);

  if (++probes_ == 1) {
    probe_ = events_.take();
    first_probe_ = driver_.now();
  }
  if (probes_ > kMinProbes && driver_.now() - first_probe_ >= kPatience) return true;
  if (!record_all_streams(driver_, stream.device, **probe_)) driver_.record(**probe_, stream);
  constexpr std::chrono::microseconds kEventLatency{50};
  return driver_.wait_for_event_until(stream.device, **probe_, driver_.now() + kEventLatency);
}

}  // namespace keel
