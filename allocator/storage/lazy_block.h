#pragma once

#include <mutex>

#include "allocator/storage/storage.h"

namespace keel {

/// Memory that is not taken until somebody is about to write it. Any thread may ask.
class LazyBlock {
 public:
  LazyBlock(Storage& storage, std::size_t size, Storage::Context context)
      : storage_(storage), size_(size), context_(context) {}
  LazyBlock(const LazyBlock&) = delete;
  LazyBlock& operator=(const LazyBlock&) = delete;
  ~LazyBlock() { storage_.free(handle_); }

  std::size_t size() const { return size_; }
  /// Null while it is untouched.
  const void* data() const {
    const std::lock_guard lock(mutex_);
    return handle_.data;
  }
  /// If this throws, the block is still untouched.
  void* mutable_data() {
    std::unique_lock lock(mutex_);
    if (handle_.data != nullptr) return handle_.data;
    // An allocation may take the GIL, which a thread that waits for the lock may hold.
    lock.unlock();
    Storage::Handle made = storage_.alloc(size_, context_);
    lock.lock();
    if (handle_.data == nullptr) std::swap(handle_, made);
    void* const data = handle_.data;
    lock.unlock();
    storage_.free(made);
    return data;
  }

 private:
  Storage& storage_;
  const std::size_t size_;
  const Storage::Context context_;
  mutable std::mutex mutex_;
  Storage::Handle handle_;
};

}  // namespace keel
