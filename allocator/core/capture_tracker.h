#pragma once

#include <condition_variable>
#include <memory>
#include <thread>
#include <vector>

#include "runtime/driver.h"
#include "runtime/spinning_mutex.h"

namespace keel {

/// Knows whether PyTorch may be capturing a CUDA graph on one device, and can keep a capture from
/// starting. A device-wide event or wait would break one. The caller holds the device lock.
///
/// PyTorch announces a capture just before its stream starts to capture, and may never say that it
/// has failed. So an announced capture counts as under way until its stream shows otherwise.
class CaptureTracker {
 public:
  struct Capture {
    Stream origin;  ///< The stream on which it starts.
    std::thread::id thread;
    Driver::Time announced;
    /// Keeps ForeignGraphs from taking this capture for another library's.
    std::shared_ptr<void> announcement;
    bool has_started = false;  ///< Its stream has been seen capturing.
  };

  /// While one exists, `wait_for_guards` keeps captures from starting.
  class Guard {
   public:
    explicit Guard(CaptureTracker& tracker) : tracker_(tracker) { ++tracker_.guards_; }
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    ~Guard() {
      if (--tracker_.guards_ == 0) tracker_.guards_dropped_.notify_all();
    }

   private:
    CaptureTracker& tracker_;
  };

  explicit CaptureTracker(Driver& driver) : driver_(driver) {}

  /// Waits, with `device_lock` released, until no Guard is left. To be called before `announce`.
  void wait_for_guards(SpinningMutex& device_lock);
  bool has_waiting_capture() const { return waiting_captures_ > 0; }

  /// The capture is tracked until the result is dropped.
  std::shared_ptr<Capture> announce(Stream origin);
  /// To be called when PyTorch says that it has ended, before it is dropped.
  void end(const Capture& capture);
  /// A capture that succeeds also stops before PyTorch says so. So only on the thread that
  /// announced it can this be true.
  bool has_failed(Capture& capture);

  bool may_be_capturing();
  bool has_capture_from(Stream origin) const;

 private:
  bool is_capturing(Capture& capture);
  bool may_yet_start(const Capture& capture) const;

  Driver& driver_;
  std::vector<Capture*> captures_;
  int guards_ = 0;
  int waiting_captures_ = 0;
  std::condition_variable_any guards_dropped_;
};

}  // namespace keel
