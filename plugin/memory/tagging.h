// The tag that a thread's allocations get. It goes wherever PyTorch takes a thread's state, as into
// a backward pass.
#pragma once

#include <atomic>

#include "allocator/common/tag.h"

namespace keel {

class Tagging {
 public:
  static Tag current() { return was_used_.load(std::memory_order_relaxed) ? look_up() : Tag::none; }
  /// Returns the one before.
  static Tag exchange(Tag tag);

  /// Sets a tag for a scope.
  explicit Tagging(Tag tag) : outer_(exchange(tag)) {}
  Tagging(const Tagging&) = delete;
  Tagging& operator=(const Tagging&) = delete;
  ~Tagging() { exchange(outer_); }

 private:
  static Tag look_up();

  /// Spares the lookup in a program that has no tags.
  static inline std::atomic<bool> was_used_ = false;
  const Tag outer_;
};

}  // namespace keel
