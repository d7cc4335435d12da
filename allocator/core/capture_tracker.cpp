#include "allocator/core/capture_tracker.h"

#include <algorithm>

namespace keel {
namespace {

/// A capture that is not under way this long after its announcement is not about to start.
constexpr std::chrono::seconds kTimeToStart{5};

}  // namespace

void CaptureTracker::wait_for_guards(SpinningMutex& device_lock) {
  ++waiting_captures_;
  guards_dropped_.wait(device_lock, [this] { return guards_ == 0; });
  --waiting_captures_;
}

std::shared_ptr<CaptureTracker::Capture> CaptureTracker::announce(Stream origin) {
  // A MemPool that is used inside a capture is announced too, but makes no graph.
  const bool makes_graph = !driver_.is_capturing(origin);
  std::shared_ptr<Capture> capture(
      new Capture{origin, std::this_thread::get_id(), driver_.now(),
                  makes_graph ? driver_.foreign_graphs().announce_capture() : nullptr},
      [this](Capture* dropped) {
        std::erase(captures_, dropped);
        delete dropped;
      });
  captures_.push_back(capture.get());
  return capture;
}

/// Around the body of a conditional node, PyTorch reports an end while the stream goes on
/// capturing.
void CaptureTracker::end(const Capture& capture) {
  if (capture.announcement && driver_.is_capturing(capture.origin)) {
    driver_.foreign_graphs().note_foreign_capture();
  }
}

bool CaptureTracker::has_failed(Capture& capture) {
  return !is_capturing(capture) && !may_yet_start(capture) &&
         capture.thread == std::this_thread::get_id();
}

bool CaptureTracker::may_be_capturing() {
  return std::ranges::any_of(captures_, [this](Capture* capture) {
    // The announcing thread cannot be starting the capture if it is the one that asks.
    return is_capturing(*capture) ||
           (capture->thread != std::this_thread::get_id() && may_yet_start(*capture));
  });
}

bool CaptureTracker::has_capture_from(Stream origin) const {
  return std::ranges::find(captures_, origin, &Capture::origin) != captures_.end();
}

bool CaptureTracker::is_capturing(Capture& capture) {
  const bool capturing = driver_.is_capturing(capture.origin);
  capture.has_started = capture.has_started || capturing;
  return capturing;
}

bool CaptureTracker::may_yet_start(const Capture& capture) const {
  return !capture.has_started && driver_.now() - capture.announced < kTimeToStart;
}

}  // namespace keel
