#pragma once

#include <pthread.h>

#include <memory>

#include "runtime/errors.h"

namespace keel {

/// A value for each thread, made at its first use and destroyed when the thread ends. Unlike a
/// `thread_local`, it belongs to an object, which must outlive the other threads that used it.
template <typename Value>
class PerThread {
 public:
  PerThread() {
    if (pthread_key_create(&key_, destroy) != 0) throw Error("The process has no thread key left.");
  }
  PerThread(const PerThread&) = delete;
  PerThread& operator=(const PerThread&) = delete;
  ~PerThread() {
    destroy(find());
    pthread_key_delete(key_);
  }

  /// Null if this thread has none yet.
  Value* find() const { return static_cast<Value*>(pthread_getspecific(key_)); }
  Value& get() {
    if (Value* known = find()) return *known;
    auto made = std::make_unique<Value>();
    if (pthread_setspecific(key_, made.get()) != 0) throw std::bad_alloc();
    return *made.release();
  }

 private:
  static void destroy(void* value) { delete static_cast<Value*>(value); }

  pthread_key_t key_{};
};

}  // namespace keel
