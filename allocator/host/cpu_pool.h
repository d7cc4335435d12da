#pragma once

#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <unordered_map>

#include "allocator/observe/statistics.h"

namespace keel {

/// Keeps freed buffers of ordinary host memory. The system would take their pages back, and each
/// would then fault again at its next first use. Any thread may call it.
///
/// The cache is bounded, and the buffer that has been idle for longest goes first.
class CpuPool {
 public:
  static constexpr std::size_t kDefaultBound = 1_GiB;

  /// Both are called outside the lock. `allocate` throws if it finds no room.
  struct Source {
    std::function<void*(std::size_t)> allocate;
    std::function<void(void*)> free;
  };

  CpuPool(Source source, std::size_t bound) : source_(std::move(source)), bound_(bound) {}
  ~CpuPool() { release_cached(); }

  /// The size must not be 0.
  void* allocate(std::size_t size);
  /// False, with nothing changed, if it is not a live buffer of this pool's.
  bool free(void* data, bool cache = true);
  bool owns(void* data) const;
  void release_cached();
  Statistics statistics() const;

  /// For pthread_atfork, so that no child finds it locked by a thread that it does not have.
  void before_fork() { mutex_.lock(); }
  void after_fork() { mutex_.unlock(); }

 private:
  struct Buffer {
    void* data = nullptr;
    std::size_t size = 0;
    std::size_t requested = 0;
  };
  using Buffers = std::list<Buffer>;
  using BySize = std::multimap<std::size_t, Buffers::iterator>;

  void* reuse(std::size_t size, std::size_t requested);
  void* admit(Buffer buffer);
  Buffer take_idle(BySize::iterator entry);
  void shrink_to(std::size_t bytes, std::unique_lock<std::mutex>& lock);
  void give_back(const Buffer& buffer, std::unique_lock<std::mutex>& lock);

  const Source source_;
  const std::size_t bound_;
  mutable std::mutex mutex_;
  Statistics statistics_;
  std::unordered_map<void*, Buffer> live_;
  Buffers idle_;         ///< Oldest first.
  BySize idle_by_size_;  ///< Those of one size are in that order too.
};

}  // namespace keel
