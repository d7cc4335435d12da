#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "ops/plan/plan.h"
#include "runtime/event_manager.h"

namespace keel {

/// A Plan that any number of threads and streams may use, and that may be dropped at any time.
///
/// The plan inside lives on until its queued work has finished. The event manager then destroys it,
/// at a time when that holds nobody up. CapturedPlans keeps those that graphs use.
class SharedPlan : public std::enable_shared_from_this<SharedPlan> {
 public:
  SharedPlan(PlanKey key, std::unique_ptr<Plan> plan, Driver& driver, EventManager& events)
      : key_(std::move(key)), plan_(std::move(plan)), driver_(driver), events_(events) {}
  ~SharedPlan();

  const PlanKey& key() const { return key_; }
  std::size_t memsize() const { return plan_->memsize(); }
  std::size_t workspace_size() const { return plan_->workspace_size(); }
  std::size_t prepare(const Launch& launch, Stream stream);
  /// Other threads may launch while it waits for the compiler.
  void specialize();
  /// Says whether a graph captured the launch.
  bool launch(const Launch& launch, Stream stream);

 private:
  void note_use(Stream stream);

  const PlanKey key_;
  std::shared_ptr<Plan> plan_;
  Driver& driver_;
  EventManager& events_;
  std::mutex mutex_;
  /// The streams that it has run on which can be marked at the end. A mark costs a microsecond.
  std::vector<Stream> streams_;
  /// Any other is marked at each launch, since it may be destroyed by then.
  std::vector<EventManager::Mark> last_uses_;
};

}  // namespace keel
