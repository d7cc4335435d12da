#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "ops/plan.h"
#include "runtime/event_manager.h"

namespace keel {

/// A Plan that any number of threads and streams may use, and that may be dropped at any time.
///
/// The plan inside lives on until its queued work has finished and every graph that captured it is
/// gone. The event manager then destroys it, on a thread where that holds nobody up.
class SharedPlan {
 public:
  SharedPlan(std::unique_ptr<Plan> plan, Driver& driver, EventManager& events)
      : plan_(std::move(plan)), driver_(driver), events_(events) {}
  ~SharedPlan();

  std::size_t memsize() const { return plan_->memsize(); }
  std::size_t work_size() const { return plan_->work_size(); }
  void launch(const Launch& launch, Stream stream);

 private:
  void note_use(Stream stream);

  std::shared_ptr<Plan> plan_;
  Driver& driver_;
  EventManager& events_;
  std::mutex mutex_;
  /// Marked at each launch rather than at the end, when a stream may be capturing or destroyed.
  std::vector<EventManager::Mark> last_uses_;
};

}  // namespace keel
