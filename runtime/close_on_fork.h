#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "runtime/descriptor.h"

namespace keel {

/// Owns descriptors that a forked child must not inherit, since Linux has no flag for that. In a
/// DataLoader worker, a page's descriptor would keep GPU memory, and a socket would hide its
/// parent's exit. It must outlive what `keep` returns.
class CloseOnFork {
 public:
  using Kept = std::shared_ptr<const Descriptor>;

  Kept keep(Descriptor descriptor) {
    std::unique_lock lock(mutex_);
    const auto place = descriptors_.insert(descriptors_.end(), std::move(descriptor));
    lock.unlock();
    return {&*place, [this, place](const Descriptor*) {
              const std::lock_guard closing(mutex_);
              descriptors_.erase(place);
            }};
  }

  // The three handlers of pthread_atfork.

  void before_fork() { mutex_.lock(); }
  void after_fork_in_parent() { mutex_.unlock(); }
  void after_fork_in_child() {
    for (Descriptor& descriptor : descriptors_) descriptor = Descriptor();
    mutex_.unlock();
  }

 private:
  std::mutex mutex_;
  std::list<Descriptor> descriptors_;
};

}  // namespace keel
