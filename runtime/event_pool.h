#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "runtime/driver.h"

namespace keel {

/// One device's events, created on demand and then reused. It must outlive those it has lent.
class EventPool {
  struct GiveBack {
    EventPool* pool;
    void operator()(const EventHandle* handle) const noexcept;
  };

 public:
  /// Goes back to the pool when dropped, finished or not: recording again replaces the old mark.
  using Event = std::unique_ptr<const EventHandle, GiveBack>;

  EventPool(Driver& driver, DeviceId device) : driver_(driver), device_(device) {}
  ~EventPool();

  Event take();
  std::size_t free_count() const;
  std::size_t created_count() const;

 private:
  Driver& driver_;
  const DeviceId device_;
  mutable std::mutex mutex_;
  std::vector<std::unique_ptr<const EventHandle>> created_;
  std::vector<const EventHandle*> free_;
};

using Event = EventPool::Event;

}  // namespace keel
