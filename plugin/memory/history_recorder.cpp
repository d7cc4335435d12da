#include "plugin/memory/history_recorder.h"

#include <algorithm>
#include <utility>

namespace keel {
namespace {

/// Tensors are freed until a thread's very end, after its other objects have been destroyed.
struct ThreadState {
  ~ThreadState() { destroyed = true; }

  Stack stack;
  std::vector<std::string> compile_contexts;
  std::string user_metadata;
  static inline thread_local bool destroyed = false;
};

thread_local ThreadState this_thread;

}  // namespace

void HistoryRecorder::StackScope::gather(Gatherer gatherer) {
  if (gatherer == nullptr || ThreadState::destroyed) return;
  outer_ = std::exchange(this_thread.stack, gatherer());
  gathered_ = true;
}

void HistoryRecorder::StackScope::restore() { this_thread.stack = std::move(outer_); }

History::Caller HistoryRecorder::describe_caller() {
  History::Caller caller{compat::approximate_time(), nullptr, "N/A", ""};
  if (ThreadState::destroyed) return caller;
  caller.stack = this_thread.stack;
  if (!this_thread.compile_contexts.empty()) {
    caller.compile_context = this_thread.compile_contexts.back();
  }
  caller.user_metadata = user_metadata();
  return caller;
}

void HistoryRecorder::push_compile_context(const std::string& context) {
  this_thread.compile_contexts.push_back(context);
}

void HistoryRecorder::pop_compile_context() {
  // Recording may have begun inside the region that ends here.
  if (!this_thread.compile_contexts.empty()) this_thread.compile_contexts.pop_back();
}

std::string& HistoryRecorder::user_metadata() { return this_thread.user_metadata; }

History::Options HistoryRecorder::configure(bool enabled, Gatherer gatherer,
                                            std::size_t max_entries, Level level, bool clear) {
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

void HistoryRecorder::annotate(Annotation annotation) {
  const std::lock_guard lock(mutex_);
  annotations_.push_back(std::move(annotation));
  if (annotations_.size() > capacity_) annotations_.pop_front();
}

std::vector<HistoryRecorder::Annotation> HistoryRecorder::annotations() const {
  const std::lock_guard lock(mutex_);
  return {annotations_.begin(), annotations_.end()};
}

}  // namespace keel
