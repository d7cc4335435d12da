#include "ops/cache/shared_plan.h"

#include <algorithm>

namespace keel {

SharedPlan::~SharedPlan() {
  // The last reference is handed over too: destroying a plan waits for the whole GPU.
  const std::size_t bytes = memsize();
  if (last_uses_.empty()) {
    events_.retire(std::move(plan_), bytes);
    return;
  }
  for (std::size_t i = 1; i < last_uses_.size(); ++i)
    events_.retire(std::move(last_uses_[i]), plan_);
  events_.retire(std::move(last_uses_.front()), std::move(plan_), bytes);
}

std::size_t SharedPlan::prepare(const Launch& launch, Stream stream) {
  const std::lock_guard lock(mutex_);
  return plan_->prepare(launch, stream);
}

void SharedPlan::specialize() {
  const std::lock_guard lock(mutex_);
  plan_->specialize();
}

bool SharedPlan::launch(const Launch& launch, Stream stream) {
  const std::lock_guard lock(mutex_);
  plan_->launch(launch, stream);
  if (driver_.is_capturing(stream)) return true;
  note_use(stream);
  return false;
}

void SharedPlan::note_use(Stream stream) {
  const auto earlier = std::ranges::find(last_uses_, stream.id, &EventManager::Mark::stream);
  if (earlier != last_uses_.end()) {
    driver_.record(*earlier->event, stream);
    return;
  }
  // A program that keeps making streams must not make this list grow.
  std::erase_if(last_uses_, [&](const EventManager::Mark& use) {
    return driver_.is_finished(stream.device, *use.event);
  });
  last_uses_.push_back(events_.mark(stream));
}

}  // namespace keel
