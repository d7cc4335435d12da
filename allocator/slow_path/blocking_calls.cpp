#include "allocator/slow_path/blocking_calls.h"

#include <exception>
#include <utility>

#include "runtime/device_wide.h"

namespace keel {
namespace {

/// Releases the device lock for a scope.
class Unlocked {
 public:
  explicit Unlocked(DeviceState& state) : mutex_(state.mutex) { mutex_.unlock(); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() { mutex_.lock(); }

 private:
  SpinningMutex& mutex_;
};

}  // namespace

void BlockingCalls::call(const std::function<void()>& action) {
  if (!action) return;
  const Unlocked unlocked(state_);
  action();
}

void BlockingCalls::run(const SegmentCalls& calls) {
  if (calls.empty()) return;
  std::vector<std::optional<Address>> segments(calls.size());
  std::exception_ptr failure;
  std::size_t new_bytes = 0;
  for (const SegmentCall& each : calls) new_bytes += each.new_bytes;

  state_.statistics.in_flight_bytes += new_bytes;
  {
    const Unlocked unlocked(state_);
    for (std::size_t i = 0; i < calls.size(); ++i) {
      try {
        segments[i] = calls[i].call();
      } catch (...) {
        failure = std::current_exception();
      }
    }
  }
  state_.statistics.in_flight_bytes -= new_bytes;

  for (std::size_t i = 0; i < calls.size(); ++i) {
    if (const std::optional<Address> start = segments[i]) calls[i].add(*start);
  }
  if (failure) std::rethrow_exception(failure);
}

void BlockingCalls::enqueue_marks() {
  std::vector<RecordedFrees::MarkedBlock> blocks = state_.recorded_frees.take_marked();
  if (blocks.empty()) return;
  const Unlocked unlocked(state_);
  for (RecordedFrees::MarkedBlock& block : blocks) {
    // Whichever thread drops the last reference takes the lock, and that may be this one.
    const EventManager::Owner owner(&state_, [address = block.address](DeviceState* state) {
      const std::lock_guard lock(state->mutex);
      state->recorded_frees.on_marks_finished(address);
    });
    for (auto& [events, mark] : block.marks) events->enqueue(std::move(mark), owner);
  }
}

void BlockingCalls::poll_events() {
  state_.recorded_frees.mark_postponed();
  enqueue_marks();
  const Unlocked unlocked(state_);
  events_.poll();
}

void BlockingCalls::wait_for_event(StreamFences::Pending event) {
  const Unlocked unlocked(state_);
  state_.driver.wait_for_event_until(state_.device, event.event, event.deadline);
}

void BlockingCalls::wait_for_device() {
  ++state_.statistics.totals.device_waits;
  state_.recorded_frees.end_capture();
  state_.recorded_frees.mark_postponed();
  enqueue_marks();
  // Blocks that are recycled here get new fences, so this has to precede the end of the epoch.
  call([any_block_waits = state_.statistics.any_block_waits(), managers = event_managers_] {
    for (const auto& [device, events] : managers) {
      if (any_block_waits) events->wait_for_entries();
      events->flush();
    }
  });
  const Epoch epoch = state_.fences.end_epoch();
  call([this] {
    wait_for_all_streams(state_.driver, state_.device);
    events_.flush();
  });
  state_.fences.device_has_passed(epoch);
  state_.recorded_frees.collect();
}

bool BlockingCalls::wait_unless_capturing(const std::function<void()>& then) {
  if (state_.captures.may_be_capturing()) return false;
  const CaptureTracker::Guard no_capture(state_.captures);
  wait_for_device();
  then();
  return true;
}

}  // namespace keel
