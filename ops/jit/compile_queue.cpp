#include "ops/jit/compile_queue.h"

#include <pthread.h>
#include <sys/resource.h>

#include <system_error>

namespace keel {

void CompileJob::run() {
  std::call_once(once_, [this] {
    try {
      work_();
    } catch (const std::exception&) {
      error_ = std::current_exception();
    }
    is_done_ = true;
  });
}

void CompileJob::check() const {
  if (error_) std::rethrow_exception(error_);
}

void CompileQueue::submit(std::weak_ptr<CompileJob> job) {
  const std::lock_guard lock(mutex_);
  if (deadline_) return;
  std::erase_if(jobs_, [](const auto& queued) { return queued.expired(); });
  jobs_.push_back(std::move(job));
  changed_.notify_one();
  if (jobs_.size() <= idle_threads_ || threads_.size() == max_threads_) return;
  try {
    threads_.emplace_back([this] { work(); });
  } catch (const std::system_error&) {
    // The process is at its limit of threads. The job waits for one, and its plan still runs.
  }
}

void CompileQueue::stop(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  if (!deadline_) deadline_ = std::chrono::steady_clock::now() + patience;
  std::vector<std::thread> threads = std::move(threads_);
  lock.unlock();
  changed_.notify_all();
  for (std::thread& thread : threads) thread.join();
}

void CompileQueue::work() {
  constexpr int kNiceness = 10;
  pthread_setname_np(pthread_self(), "keel-compile");
  setpriority(PRIO_PROCESS, 0, kNiceness);  // On Linux, each thread has its own.
  std::unique_lock lock(mutex_);
  for (int jobs_left = kLastJobs; jobs_left > 0;) {
    ++idle_threads_;
    changed_.wait(lock, [this] { return !jobs_.empty() || deadline_; });
    --idle_threads_;
    if (jobs_.empty() || (deadline_ && std::chrono::steady_clock::now() >= *deadline_)) return;
    std::shared_ptr<CompileJob> job = jobs_.back().lock();
    jobs_.pop_back();
    if (job && deadline_) --jobs_left;
    lock.unlock();
    if (job) job->run();
    job = nullptr;
    lock.lock();
  }
}

}  // namespace keel
