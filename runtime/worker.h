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
  Worker(const char* name, std::function<bool()> step) : name_(name), step_(std::move(step)) {}
  ~Worker() { stop(); }

  void wake();
  /// Lets a step that is under way end. No step begins afterwards.
  void stop();

 private:
  void run();

  const char* name_;
  const std::function<bool()> step_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool woken_ = false;
  bool stopped_ = false;
  std::thread thread_;
};

}  // namespace keel
