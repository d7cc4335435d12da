#include "runtime/event_manager.h"

#include <utility>

#include "runtime/errors.h"

namespace keel {

EventManager::EventManager(Driver& driver, DeviceId device, Log log, Polling polling)
    : driver_(driver),
      device_(device),
      log_(log),
      polling_(polling),
      events_(driver, device),
      poller_("keel-poll",
              [this] {
                poll();
                return queued_count() > 0;
              }),
      caller_("keel-callback", [this] {
        run_due_callbacks();
        return false;
      }) {}

EventManager::~EventManager() {
  stop_threads();
  // Owners and callbacks may queue more as they go.
  while (!queues_.empty() || !due_owners_.empty() || !due_callbacks_.empty()) {
    try {
      if (!queues_.empty()) driver_.wait_for_event(device_, *queues_.begin()->second.front().event);
    } catch (const DriverError& error) {
      log_.debug("device ", device_, " failed with entries queued: ", error.what());
    }
    poll();
    run_due_callbacks();
  }
}

EventManager::Mark EventManager::mark(Stream stream) {
  if (driver_.is_capturing(stream)) {
    throw InvalidArgument(
        "The stream is capturing a CUDA graph, so its work has no end to wait for. Make this call "
        "before the capture, or after launching the graph.");
  }
  Event event = events_.take();
  driver_.record(*event, stream);
  return {stream.id, std::move(event)};
}

void EventManager::enqueue(Mark mark, Owner owner, Callback callback) {
  {
    const std::lock_guard lock(mutex_);
    queues_[mark.stream].push_back({std::move(mark.event), std::move(owner), std::move(callback)});
  }
  wake(poller_);
}

void EventManager::then_execute(Stream stream, Callback callback) {
  enqueue(mark(stream), nullptr, std::move(callback));
}

void EventManager::then_release(Stream stream, Owner owner) {
  enqueue(mark(stream), std::move(owner));
  poll();
}

void EventManager::release_at_next_poll(Owner owner) {
  {
    const std::lock_guard lock(mutex_);
    due_owners_.push_back(std::move(owner));
  }
  wake(poller_);
}

void EventManager::poll() {
  std::unique_lock lock(mutex_);
  std::vector<Owner> owners = collect_finished();
  if (!due_callbacks_.empty()) wake(caller_);
  if (owners.empty()) return;

  const auto ticket = polls_dropping_.insert(++polls_begun_).first;
  lock.unlock();
  owners.clear();
  lock.lock();
  polls_dropping_.erase(ticket);
  dropped_.notify_all();
}

void EventManager::flush() {
  poll();
  {
    std::unique_lock lock(mutex_);
    dropped_.wait(lock, [this, last = polls_begun_] {
      return polls_dropping_.empty() || *polls_dropping_.begin() > last;
    });
  }
  if (polling_ == Polling::manual) run_due_callbacks();
}

void EventManager::stop_threads() {
  poller_.stop();
  caller_.stop();
}

std::size_t EventManager::queued_count() const {
  const std::lock_guard lock(mutex_);
  std::size_t count = 0;
  for (const auto& [stream, queue] : queues_) count += queue.size();
  return count;
}

std::vector<EventManager::Owner> EventManager::collect_finished() {
  std::vector<Owner> owners = std::exchange(due_owners_, {});
  for (auto& [stream, queue] : queues_) {
    for (; !queue.empty(); queue.pop_front()) {
      Entry& entry = queue.front();
      std::exception_ptr error;
      try {
        if (!driver_.is_finished(device_, *entry.event)) break;
      } catch (const DriverError&) {
        // The context is lost, and its work with it: nothing will use the owner again.
        error = std::current_exception();
      }
      if (entry.owner) owners.push_back(std::move(entry.owner));
      if (entry.callback) due_callbacks_.push_back({std::exchange(entry.callback, {}), error});
    }
  }
  std::erase_if(queues_, [](const auto& item) { return item.second.empty(); });
  return owners;
}

void EventManager::run_due_callbacks() {
  std::deque<DueCallback> due;
  {
    const std::lock_guard lock(mutex_);
    due.swap(due_callbacks_);
  }
  for (; !due.empty(); due.pop_front()) {
    try {
      due.front().callback(due.front().error);
    } catch (const std::exception& error) {
      log_.error("a stream callback threw: ", error.what());
    }
  }
}

void EventManager::wake(Worker& worker) {
  if (polling_ == Polling::background) worker.wake();
}

}  // namespace keel
