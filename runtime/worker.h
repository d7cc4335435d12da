#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace keel {

/// A thread that calls `step` after each `wake`, and again for as long as `step` returns true,
/// with pauses that grow. It starts at the first `wake` and uses no CPU in between.
class Worker {
 public:
  struct Pace {
    std::chrono::microseconds longest_pause;
    /// Any pause takes tens of microseconds, so for this long after a `wake` it only yields.
    std::chrono::milliseconds eagerness;
  };
  static constexpr Pace kLeisurely{std::chrono::milliseconds(1), {}};

  Worker(const char* name, std::function<bool()> step, Pace pace = kLeisurely)
      : name_(name), step_(std::move(step)), pace_(pace) {}
  ~Worker() { stop(); }

  void wake();
  /// Lets a step that is under way end, unless that is the caller. No step begins afterwards.
  void stop();

 private:
  void run();

  const char* name_;
  const std::function<bool()> step_;
  const Pace pace_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool woken_ = false;
  bool stopped_ = false;
  std::thread thread_;
};

}  // namespace keel
