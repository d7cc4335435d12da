#include "runtime/mailbox.h"

#include <utility>

namespace keel {

void Mailbox::post(Notice notice) {
  {
    const std::lock_guard lock(mutex_);
    if (closed_) return;
    notices_.push_back(std::move(notice));
    ++posted_count_;
  }
  arrived_.notify_one();
}

std::vector<Mailbox::Notice> Mailbox::take() {
  std::unique_lock lock(mutex_);
  reader_ = std::this_thread::get_id();
  read_count_ = taken_count_;
  read_.notify_all();
  arrived_.wait(lock, [this] { return closed_ || !notices_.empty(); });
  taken_count_ = posted_count_;
  return std::exchange(notices_, {});
}

void Mailbox::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  arrived_.notify_all();
}

bool Mailbox::wait_until_read(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  if (reader_ == std::this_thread::get_id()) timeout = {};
  return read_.wait_for(lock, timeout,
                        [this, last = posted_count_] { return read_count_ >= last; });
}

}  // namespace keel
