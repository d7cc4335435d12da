#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "ops/shared_plan.h"

namespace keel {

/// One device's plans, shared by all threads. When it is full, the least recently used go.
///
/// Plans are built and dropped outside its lock, and a caller's plan outlives its eviction.
class PlanCache {
 public:
  /// As a limit. A limit of 0 turns caching off, and a lower one than this is an InvalidArgument.
  static constexpr std::int64_t kUnlimited = -1;

  struct Status {
    std::int64_t count_limit = 0;
    std::int64_t byte_limit = 0;
    std::int64_t count = 0;
    std::int64_t bytes = 0;
    std::int64_t hits = 0;
    std::int64_t misses = 0;
    std::int64_t evictions = 0;
  };
  using Builder = std::function<std::shared_ptr<SharedPlan>(const PlanKey&)>;

  /// A plan above this first byte limit runs uncached.
  PlanCache(Builder build, std::int64_t count_limit, std::int64_t byte_limit);

  std::shared_ptr<SharedPlan> get(const PlanKey& key);

  /// Lowering a limit evicts at once.
  void set_count_limit(std::int64_t limit);
  /// A plan larger than a `strict` limit is an error. Otherwise it runs uncached.
  void set_byte_limit(std::int64_t limit, bool strict);
  void clear();

  Status status() const;
  /// The limits and counts, then a line for each plan, most recently used first.
  std::string describe() const;

 private:
  struct Node {
    PlanKey key;
    std::shared_ptr<SharedPlan> plan;
    std::int64_t memsize = 0;
  };
  using Nodes = std::list<Node>;

  std::shared_ptr<SharedPlan> touch(const PlanKey& key);
  /// The caller drops what this returns after it has unlocked.
  [[nodiscard]] Nodes evict_down_to(std::int64_t count, std::int64_t bytes);

  const Builder build_;
  mutable std::mutex mutex_;
  Status status_;
  bool strict_ = false;
  Nodes nodes_;  ///< Most recently used first.
  std::unordered_map<PlanKey, Nodes::iterator, PlanKey::Hash> index_;
};

}  // namespace keel
