#include "plugin/memory/recording.h"

#include <algorithm>
#include <utility>

namespace keel {
namespace {

/// Tensors are freed until a thread's very end, after its other objects have been destroyed.
struct ThreadState {
  ~ThreadState() { gone = true; }

  Stack stack;
  std::vector<std::string> compile_contexts;
  std::string user_metadata;
  static inline thread_local bool gone = false;
};

thread_local ThreadState this_thread;

}  // namespace

void Recording::Call::gather(Gatherer gatherer) {
  if (gatherer == nullptr || ThreadState::gone) return;
  outer_ = std::exchange(this_thread.stack, gatherer());
  gathered_ = true;
}

void Recording::Call::restore() { this_thread.stack = std::move(outer_); }

History::Caller Recording::describe_caller() {
  History::Caller caller{c10::getApproximateTime(), nullptr, "N/A", ""};
  if (ThreadState::gone) return caller;
  caller.stack = this_thread.stack;
  if (!compile_contexts().empty()) caller.compile_context = compile_contexts().back();
  caller.user_metadata = user_metadata();
  return caller;
}

std::vector<std::string>& Recording::compile_contexts() { return this_thread.compile_contexts; }

std::string& Recording::user_metadata() { return this_thread.user_metadata; }

History::Options Recording::configure(bool enabled, Gatherer gatherer, std::size_t max_entries,
                                      Level level, bool clear) {
  History::Options options;
  options.capacity = enabled ? std::max<std::size_t>(max_entries, 1) : 0;
  options.stacks_in_entries = level >= Level::ALLOC;
  options.clear = clear;
  const std::lock_guard lock(mutex_);
  gatherer_ = gatherer;
  level_ = enabled ? level : Level::NEVER;
  capacity_ = options.capacity;
  while (annotations_.size() > (options.clear ? 0 : options.capacity)) annotations_.pop_front();
  return options;
}

void Recording::annotate(Annotation annotation) {
  const std::lock_guard lock(mutex_);
  annotations_.push_back(std::move(annotation));
  if (annotations_.size() > capacity_) annotations_.pop_front();
}

std::vector<Recording::Annotation> Recording::annotations() const {
  const std::lock_guard lock(mutex_);
  return {annotations_.begin(), annotations_.end()};
}

}  // namespace keel
