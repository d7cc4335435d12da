#include "allocator/observe/history.h"

namespace keel {
namespace {

Stack look_up(const FlatMap<Stack>& stacks, Address address) {
  const Stack* found = stacks.find(address);
  return found == nullptr ? nullptr : *found;
}

}  // namespace

void History::configure(const Options& options) {
  options_ = options;
  while (entries_.size() > (options.clear ? 0 : options.capacity)) entries_.pop_front();
  update_wanted();
}

void History::attach(Tracker tracker) {
  trackers_.push_back(std::move(tracker));
  update_wanted();
}

void History::note(Action action, Address address, std::size_t size, StreamId stream, PoolId pool) {
  if (!wanted_) return;
  Entry entry{action, address, size,
              stream, pool,    describe_caller_ ? describe_caller_() : Caller()};
  track_stacks(entry);
  if (!options_.stacks_in_entries) entry.caller.stack = nullptr;
  tell_trackers(entry);
  if (options_.capacity > 0 && !options_.skipped[static_cast<std::size_t>(action)]) {
    if (entries_.size() == options_.capacity) entries_.pop_front();
    entries_.push_back(std::move(entry));
  }
  update_wanted();
}

Stack History::stack_of_block(Address block) const { return look_up(block_stacks_, block); }

Stack History::stack_of_segment(Address segment) const { return look_up(segment_stacks_, segment); }

void History::track_stacks(Entry& entry) {
  Stack& stack = entry.caller.stack;
  switch (entry.action) {
    case Action::allocated:
      if (stack) block_stacks_[entry.address] = stack;
      break;
    case Action::freed:
    case Action::reusable:
      if (!stack) stack = stack_of_block(entry.address);
      if (entry.action == Action::reusable) block_stacks_.take(entry.address);
      break;
    case Action::segment_allocated:
      if (stack) segment_stacks_[entry.address] = stack;
      break;
    case Action::segment_freed:
      segment_stacks_.take(entry.address);
      break;
    default:
      break;
  }
}

/// Stacks outlast the recording, and must go when their blocks do.
void History::update_wanted() {
  wanted_ = options_.capacity > 0 || has_trackers() || block_stacks_.size() > 0 ||
            segment_stacks_.size() > 0;
}

}  // namespace keel
