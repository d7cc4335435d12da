#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "allocator/observe/history.h"
#include "plugin/compat/torch_records.h"

namespace keel {

/// PyTorch's side of the memory history: call stacks, each thread's labels, and annotations.
class HistoryRecorder {
 public:
  using Level = compat::RecordLevel;
  using Annotation = compat::Annotation;
  using Gatherer = compat::ContextGatherer;

  /// Gathers this thread's stack, if the level calls for it, before any lock is taken. Until the
  /// end of the scope, `describe_caller` returns that stack.
  class StackScope {
   public:
    StackScope(const HistoryRecorder& recorder, Level min_level) {
      if (recorder.level_.load(std::memory_order_relaxed) >= min_level) [[unlikely]] {
        gather(recorder.gatherer_);
      }
    }
    StackScope(const StackScope&) = delete;
    StackScope& operator=(const StackScope&) = delete;
    ~StackScope() {
      if (gathered_) [[unlikely]]
        restore();
    }

   private:
    void gather(Gatherer gatherer);
    void restore();

    bool gathered_ = false;
    Stack outer_;
  };

  static History::Caller describe_caller();
  /// These three act on the calling thread's labels.
  static void push_compile_context(const std::string& context);
  static void pop_compile_context();
  static std::string& user_metadata();

  /// Takes PyTorch's arguments, and returns what they mean for a History.
  History::Options configure(bool enabled, Gatherer gatherer, std::size_t max_entries, Level level,
                             bool clear);
  bool is_on() const { return capacity_ > 0; }

  void annotate(Annotation annotation);
  /// Oldest first.
  std::vector<Annotation> annotations() const;

 private:
  std::atomic<Level> level_ = Level::NEVER;
  std::atomic<Gatherer> gatherer_ = nullptr;
  std::atomic<std::size_t> capacity_ = 0;
  mutable std::mutex mutex_;
  std::deque<Annotation> annotations_;
};

}  // namespace keel
