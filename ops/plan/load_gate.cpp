#include "ops/plan/load_gate.h"

#include "runtime/device_wide.h"

namespace keel {
namespace {

constexpr std::chrono::microseconds kEventLatency{50};

}  // namespace

void LoadGate::note_launch(Stream stream) {
  if (!last_launch_) last_launch_ = events_.take();
  ran_last_on_default_stream_ = stream.id == StreamId{};
  if (!ran_last_on_default_stream_) driver_.record(**last_launch_, stream);
}

bool LoadGate::has_warmed_up(DeviceId device) {
  if (!last_launch_) return false;
  if (!ran_last_on_default_stream_) return driver_.is_finished(device, **last_launch_);
  // The capture of a blocking stream forbids any use of the default one.
  if (driver_.is_capturing({device})) return false;
  driver_.record(**last_launch_, {device});
  return driver_.wait_for_event_until(device, **last_launch_, driver_.now() + kEventLatency);
}

bool LoadGate::is_open(Stream stream, bool is_capturing) {
  if (probe_ && !driver_.is_finished(stream.device, **probe_)) return false;
  // A graph keeps its kernels for good, and asking about the whole GPU would break the capture. If
  // the calls that warmed up have finished, the program has most likely waited for the GPU since.
  if (is_capturing) return has_warmed_up(stream.device);

  if (++probes_ == 1) {
    probe_ = events_.take();
    first_probe_ = driver_.now();
  }
  if (probes_ > kMinProbes && driver_.now() - first_probe_ >= kPatience) return true;
  if (!record_all_streams(driver_, stream.device, **probe_)) driver_.record(**probe_, stream);
  return driver_.wait_for_event_until(stream.device, **probe_, driver_.now() + kEventLatency);
}

}  // namespace keel
