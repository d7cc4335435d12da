#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

namespace keel {

/// Work that is done once, by whichever thread comes to it first.
class CompileJob {
 public:
  explicit CompileJob(std::function<void()> work) : work_(std::move(work)) {}

  /// Does the work, or waits for the thread that is doing it.
  void run();
  bool is_done() const { return is_done_; }
  /// Once it is done: throws what the work threw, if anything.
  void check() const;

 private:
  const std::function<void()> work_;
  std::once_flag once_;
  std::exception_ptr error_;
  std::atomic<bool> is_done_ = false;
};

/// Runs jobs on threads of low priority, which start when there is work for them. The newest job
/// goes first, since the program may have moved on from the others. Any thread may call it.
class CompileQueue {
 public:
  static constexpr int kLastJobs = 16;

  explicit CompileQueue(unsigned max_threads) : max_threads_(max_threads) {}
  ~CompileQueue() { stop({}); }

  /// A job that its owner drops before its turn is skipped.
  void submit(std::weak_ptr<CompileJob> job);
  /// Lets each thread start up to `kLastJobs` more within `patience`, and waits for those that
  /// have started. No thread runs any afterwards.
  void stop(std::chrono::milliseconds patience);

 private:
  void work();

  const unsigned max_threads_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::weak_ptr<CompileJob>> jobs_;
  std::vector<std::thread> threads_;
  std::size_t idle_threads_ = 0;
  std::optional<std::chrono::steady_clock::time_point> deadline_;
};

}  // namespace keel
