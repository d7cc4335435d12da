#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace keel {

/// A thread that calls `step` after each `wake`, and again for as long as `step` returns true,
/// with pauses that grow. It starts at the first `wake` and uses no CPU in between.
///
/// No pause is shorter than some tens of microseconds, so for `eagerness` after a `wake` it makes
/// none, and only yields.
class Worker {
 public:
  Worker(const char* name, std::function<bool()> step, std::chrono::milliseconds eagerness = {})
      : name_(name), step_(std::move(step)), eagerness_(eagerness) {}
  ~Worker() { stop(); }

  void wake();
  /// Lets a step that is under way end, unless that is the caller. No step begins afterwards.
  void stop();

 private:
  void run();

  const char* name_;
  const std::function<bool()> step_;
  const std::chrono::milliseconds eagerness_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool woken_ = false;
  bool stopped_ = false;
  std::thread thread_;
};

}  // namespace keel
