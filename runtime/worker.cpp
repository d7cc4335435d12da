#include "runtime/worker.h"

#include <pthread.h>

#include <algorithm>
#include <utility>

namespace keel {
namespace {

constexpr std::chrono::microseconds kFirstPause{20};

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
  if (!thread.joinable()) return;
  thread.get_id() == std::this_thread::get_id() ? thread.detach() : thread.join();
}

void Worker::run() {
  pthread_setname_np(pthread_self(), name_);
  const auto called = [this] { return woken_ || stopped_; };
  auto pause = kFirstPause;
  std::chrono::steady_clock::time_point eager_until;
  std::unique_lock lock(mutex_);
  while (!stopped_) {
    if (std::exchange(woken_, false)) {
      pause = kFirstPause;
      eager_until = std::chrono::steady_clock::now() + pace_.eagerness;
    }
    lock.unlock();
    const bool more = step_();
    const bool eager = more && std::chrono::steady_clock::now() < eager_until;
    if (eager) std::this_thread::yield();
    lock.lock();
    if (!more) {
      changed_.wait(lock, called);
    } else if (!eager) {
      changed_.wait_for(lock, pause, called);
      pause = std::min(2 * pause, pace_.longest_pause);
    }
  }
}

}  // namespace keel
