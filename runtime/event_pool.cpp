#include "runtime/event_pool.h"

#include "runtime/errors.h"

namespace keel {

void EventPool::GiveBack::operator()(const EventHandle* handle) const noexcept {
  const std::lock_guard lock(pool->mutex_);
  pool->free_.push_back(handle);
}

EventPool::~EventPool() {
  try {
    for (const auto& handle : created_) driver_.destroy_event(device_, *handle);
  } catch (const Error&) {
    // The context is lost, and its events went with it.
  }
}

Event EventPool::take() {
  const std::lock_guard lock(mutex_);
  if (free_.empty()) {
    created_.push_back(std::make_unique<const EventHandle>(driver_.create_event(device_)));
    free_.reserve(created_.capacity());  // So that giving back cannot throw.
    return {created_.back().get(), GiveBack{this}};
  }
  Event event(free_.back(), GiveBack{this});
  free_.pop_back();
  return event;
}

std::size_t EventPool::created_count() const {
  const std::lock_guard lock(mutex_);
  return created_.size();
}

std::size_t EventPool::free_count() const {
  const std::lock_guard lock(mutex_);
  return free_.size();
}

}  // namespace keel
