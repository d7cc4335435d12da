#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "ops/cache/shared_plan.h"

namespace keel {

/// Keeps one device's plans alive for the CUDA graphs that captured them. Any thread may call it.
///
/// CUDA's way to do that is a user object, but driver 580 can fail the launch of a graph that owns
/// one while another thread waits for the stream. So a plan stays with its graph's memory pool or,
/// where Keel knows of none, for the life of the process.
class CapturedPlans {
 public:
  /// Keeps an owner for as long as the graph that a stream is capturing, or says that it cannot.
  using KeepWithGraph = std::function<bool(Stream, std::shared_ptr<void>)>;

  explicit CapturedPlans(KeepWithGraph keep_with_graph)
      : keep_with_graph_(std::move(keep_with_graph)) {}

  void keep(const std::shared_ptr<SharedPlan>& plan, Stream capturing) {
    if (keep_with_graph_(capturing, plan)) return;
    const std::lock_guard lock(mutex_);
    const auto [first, last] = permanent_.equal_range(plan->key());
    const auto is_it = [&](const auto& kept) { return kept.second == plan; };
    if (std::none_of(first, last, is_it)) permanent_.emplace(plan->key(), plan);
  }

  /// A plan that is kept for the life of the process, or null. Taking it in place of a new one
  /// bounds their number by that of the keys.
  std::shared_ptr<SharedPlan> find(const PlanKey& key) const {
    const std::lock_guard lock(mutex_);
    const auto found = permanent_.find(key);
    return found == permanent_.end() ? nullptr : found->second;
  }

 private:
  const KeepWithGraph keep_with_graph_;
  mutable std::mutex mutex_;
  std::unordered_multimap<PlanKey, std::shared_ptr<SharedPlan>, PlanKey::Hash> permanent_;
};

}  // namespace keel
