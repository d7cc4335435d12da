#include "ops/cache/shared_plan.h"

#include <algorithm>

namespace keel {

SharedPlan::~SharedPlan() {
  // The last reference is handed over too: destroying a plan waits for the whole GPU.
  const std::size_t bytes = memsize();
  std::size_t uses_left = streams_.size() + last_uses_.size();
  if (uses_left == 0) events_.retire(std::move(plan_), bytes);
  const auto retire_after = [&](auto use) {
    if (--uses_left > 0) return events_.retire(std::move(use), plan_);
    events_.retire(std::move(use), std::move(plan_), bytes);
  };
  for (const Stream stream : streams_) retire_after(stream);
  for (EventManager::Mark& use : last_uses_) retire_after(std::move(use));
}

std::size_t SharedPlan::prepare(const Launch& launch, Stream stream) {
  const std::lock_guard lock(mutex_);
  return plan_->prepare(launch, stream);
}

void SharedPlan::specialize() {
  std::unique_lock lock(mutex_);
  const std::function<void()> compile = plan_->compilation();
  lock.unlock();
  compile();
  lock.lock();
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
  if (events_.can_mark_later(stream)) {
    if (std::ranges::count(streams_, stream) == 0) streams_.push_back(stream);
    return;
  }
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
