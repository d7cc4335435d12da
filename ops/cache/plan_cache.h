#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ops/cache/shared_plan.h"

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
  /// What is known about a cached plan. It does not keep the plan.
  struct Node {
    std::string key;  ///< The text of its PlanKey.
    std::size_t dimensions = 0;
    std::int64_t memsize = 0;
    std::size_t work_size = 0;  ///< The plan's workspace, under the name that Python shows.
    /// The cache's count of uses when the plan was built, and when it was last used. No two plans
    /// share a value.
    std::int64_t first_use = 0;
    std::int64_t last_use = 0;
  };
  using Builder = std::function<std::shared_ptr<SharedPlan>(const PlanKey&)>;

  /// A plan above this first byte limit runs uncached. `after_change` is called, with no lock held,
  /// at the end of each call that builds a plan or may have removed one, and when the caller drops
  /// a plan that runs uncached. The cache must outlive such a plan.
  PlanCache(
      Builder build, std::int64_t count_limit, std::int64_t byte_limit,
      std::function<void()> after_change = [] {});

  std::shared_ptr<SharedPlan> get(const PlanKey& key);

  /// A hit or a miss, like `get`, but nothing is built.
  std::optional<Node> find(std::string_view key);
  bool contains(std::string_view key) const;
  /// Says whether it was there.
  bool erase(std::string_view key);
  /// The plan used most lately, and the one that now follows a node that was given before. If that
  /// has gone, the one that would follow it. Neither counts as a use.
  std::optional<Node> newest() const;
  std::optional<Node> after(std::int64_t first_use, std::int64_t last_use) const;

  /// Lowering a limit evicts at once.
  void set_count_limit(std::int64_t limit);
  /// A plan larger than a `strict` limit is an error. Otherwise it runs uncached.
  void set_byte_limit(std::int64_t limit, bool strict);
  void clear();

  /// Those that are cached now. This does not count as a use.
  std::vector<std::shared_ptr<SharedPlan>> plans() const;
  Status status() const;
  /// The same, and at that moment the plans, most recently used first.
  std::pair<Status, std::vector<Node>> describe() const;

 private:
  struct Entry {
    PlanKey key;
    std::shared_ptr<SharedPlan> plan;
    Node node;
  };
  using Entries = std::list<Entry>;

  /// Calls `action` under the lock, and drops the entries that it returns outside it.
  void change(const std::function<Entries()>& action);
  std::shared_ptr<SharedPlan> lend_uncached(std::shared_ptr<SharedPlan> plan);
  std::shared_ptr<SharedPlan> touch(const PlanKey& key);
  [[nodiscard]] Entries insert(const PlanKey& key, const std::shared_ptr<SharedPlan>& plan);
  Entries::const_iterator locate(std::string_view key) const;
  void remove(Entries::const_iterator entry, Entries& removed);
  [[nodiscard]] Entries evict_down_to(std::int64_t count, std::int64_t bytes);

  const Builder build_;
  const std::function<void()> after_change_;
  mutable std::mutex mutex_;
  Status status_;
  bool strict_ = false;
  std::int64_t uses_ = 0;
  Entries entries_;  ///< Most recently used first.
  std::unordered_map<PlanKey, Entries::iterator, PlanKey::Hash> index_;
};

}  // namespace keel
