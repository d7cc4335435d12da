#pragma once

#include <atomic>

#include "allocator/common/tag.h"
#include "plugin/compat/thread_local_state.h"

namespace keel {

/// The tag that this thread's allocations get. PyTorch propagates it with the rest of a thread's
/// state, for example into a backward pass.
class CurrentTag {
 public:
  static Tag get() {
    return was_ever_set_.load(std::memory_order_relaxed) ? compat::get_propagated_tag() : Tag::none;
  }

  /// Returns the previous tag.
  static Tag exchange(Tag tag) {
    was_ever_set_ = true;
    const Tag previous = compat::get_propagated_tag();
    compat::set_propagated_tag(tag);
    return previous;
  }

 private:
  /// Saves each allocation the lookup in a program that has no tags.
  static inline std::atomic<bool> was_ever_set_ = false;
};

/// Sets the current tag for a scope.
class TagGuard {
 public:
  explicit TagGuard(Tag tag) : previous_(CurrentTag::exchange(tag)) {}
  TagGuard(const TagGuard&) = delete;
  TagGuard& operator=(const TagGuard&) = delete;
  ~TagGuard() { CurrentTag::exchange(previous_); }

 private:
  const Tag previous_;
};

}  // namespace keel
