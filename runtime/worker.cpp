#include "runtime/worker.h"

#include <pthread.h>

#include <algorithm>
#include <utility>

namespace keel {
namespace {

constexpr std::chrono::microseconds kFirstPause{20};
constexpr std::chrono::microseconds kLongestPause{1000};

}  // namespace

void Worker::wake() {
  {
    const std::lock_guard lock(mutex_);
    if (stopped_ || woken_) return;
    if (!thread_.joinable()) thread_ = std::thread([this] { run(); });
    woken_ = true;
  }
  changed_.notify_one();
}

void Worker::stop() {
  std::thread thread;
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    thread = std::move(thread_);
  }
  changed_.notify_one();
  if (thread.joinable()) thread.join();
}

void Worker::run() {
  pthread_setname_np(pthread_self(), name_);
  const auto called = [this] { return woken_ || stopped_; };
  auto pause = kFirstPause;
  std::unique_lock lock(mutex_);
  while (!stopped_) {
    pause = std::exchange(woken_, false) ? kFirstPause : std::min(2 * pause, kLongestPause);
    lock.unlock();
    const bool more = step_();
    lock.lock();
    if (more) {
      changed_.wait_for(lock, pause, called);
    } else {
      changed_.wait(lock, called);
    }
  }
}

}  // namespace keel
