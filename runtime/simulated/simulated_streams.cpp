#include "runtime/simulated/simulated_streams.h"

#include <algorithm>
#include <utility>

#include "runtime/simulated/misuse.h"

namespace keel {
namespace {

/// Calls `action(piece, address)` for each piece of physical memory that the work touches.
template <typename Action>
void for_each_piece(const SimulatedStreams::Work& work, Action action) {
  Address address = work.addresses.start;
  for (const Range& piece : work.physical) {
    action(piece, std::exchange(address, address + piece.size));
  }
}

bool reach_a_byte_through_two_addresses(const SimulatedStreams::Work& one,
                                        const SimulatedStreams::Work& other) {
  bool found = false;
  for_each_piece(one, [&](Range first, Address first_address) {
    for_each_piece(other, [&](Range second, Address second_address) {
      found |=
          first.overlaps(second) && first_address - first.start != second_address - second.start;
    });
  });
  return found;
}

}  // namespace

SimulatedStreams::SimulatedStreams(DeviceId device)
    : next_handle_(static_cast<std::uintptr_t>(device + 1) << 32U) {
  queues_[StreamId{}];
}

StreamId SimulatedStreams::create_stream() {
  return queues_.emplace(StreamId{next_handle_++}, Queue{}).first->first;
}

void SimulatedStreams::destroy_stream(StreamId stream) { usable(stream).destroyed = true; }

void SimulatedStreams::launch(StreamId stream, Work work) {
  Queue& queue = usable(stream);
  if (!queue.is_capturing()) return queue.work.push_back(std::move(work));
  const GraphNode node{next_handle_++};
  queue.capture.dependencies = {node};
  queue.capture.ancestors.insert(node);
}

void SimulatedStreams::serialize(StreamId stream) {
  Queue& queue = not_capturing(stream);
  queue.serialized = queue.launched();
}

void SimulatedStreams::stall(StreamId stream) {
  launch(stream, {});
  usable(stream).stalled = true;
}

void SimulatedStreams::use_green_context(bool green) {
  if (!green_default_) green_default_ = create_stream();
  in_green_context_ = green;
}

void SimulatedStreams::finish(StreamId stream) {
  queues_.at(resolve(stream)).stalled = false;
  finish_up_to(end_of(stream));
}

void SimulatedStreams::wait_for(StreamId stream) {
  not_capturing(stream);
  finish_up_to(end_of(stream));
}

bool SimulatedStreams::finish_all() {
  bool any = false;
  for (auto& [stream, queue] : queues_) {
    if (queue.work.empty()) continue;
    require(!queue.stalled, "waited for work that never ends");
    queue.finished = queue.launched();
    queue.work.clear();
    any = true;
  }
  return any;
}

bool SimulatedStreams::is_idle(StreamId stream) { return not_capturing(stream).work.empty(); }

bool SimulatedStreams::any_work_uses(Range addresses) const {
  return std::ranges::any_of(queues_, [&](const auto& item) {
    return std::ranges::any_of(
        item.second.work, [&](const Work& work) { return work.addresses.overlaps(addresses); });
  });
}

bool SimulatedStreams::other_stream_touches(StreamId stream,
                                            const std::vector<Range>& physical) const {
  Positions ordered = end_of(stream);
  return std::ranges::any_of(queues_, [&](const auto& item) {
    const Queue& queue = item.second;
    const std::uint64_t earlier = std::max(ordered[item.first], queue.finished) - queue.finished;
    return std::any_of(queue.work.begin() + static_cast<std::ptrdiff_t>(earlier), queue.work.end(),
                       [&](const Work& work) { return overlap(work.physical, physical); });
  });
}

bool SimulatedStreams::may_overlap_alias(StreamId stream, const Work& next) const {
  const Queue& queue = queues_.at(resolve(stream));
  const std::uint64_t earlier = std::max(queue.serialized, queue.finished) - queue.finished;
  return std::any_of(
      queue.work.begin() + static_cast<std::ptrdiff_t>(earlier), queue.work.end(),
      [&](const Work& work) { return reach_a_byte_through_two_addresses(work, next); });
}

void SimulatedStreams::begin_capture(StreamId stream, bool blocking) {
  not_capturing(stream).capture = {std::make_shared<bool>(true), {}, {}};
  if (blocking) usable({}).capture = usable(stream).capture;
}

void SimulatedStreams::end_capture(StreamId stream) { *capture_of(stream).is_under_way = false; }

bool SimulatedStreams::is_capturing(StreamId stream) { return usable(stream).is_capturing(); }

std::vector<GraphNode> SimulatedStreams::capture_dependencies(StreamId stream) {
  const std::set<GraphNode>& nodes = capture_of(stream).dependencies;
  return {nodes.begin(), nodes.end()};
}

std::vector<GraphNode> SimulatedStreams::capture_ancestors(StreamId stream) {
  const std::set<GraphNode>& nodes = capture_of(stream).ancestors;
  return {nodes.begin(), nodes.end()};
}

void SimulatedStreams::order_after(StreamId stream, SimulatedStreams& theirs, StreamId other) {
  if (theirs.is_capturing(other)) {
    const Capture ahead = theirs.capture_of(other);
    if (!is_capturing(stream)) usable(stream).capture = ahead;
    Capture& behind = capture_of(stream);
    require(behind.is_under_way == ahead.is_under_way, "joined two captures");
    behind.dependencies.insert(ahead.dependencies.begin(), ahead.dependencies.end());
    behind.ancestors.insert(ahead.ancestors.begin(), ahead.ancestors.end());
    return;
  }
  require(&theirs == this, "only captures are ordered across simulated devices");
  Queue& queue = not_capturing(stream);
  for (const auto& [earlier, position] : end_of(other)) {
    queue.after[earlier] = std::max(queue.after[earlier], position);
  }
  queue.work.emplace_back();
}

EventHandle SimulatedStreams::create_event() {
  return events_.emplace(EventHandle{next_handle_++}, Positions{}).first->first;
}

void SimulatedStreams::destroy_event(EventHandle event) {
  require(events_.erase(event) == 1, "destroyed an event twice, or on the wrong device");
}

void SimulatedStreams::record(EventHandle event, StreamId stream) {
  not_capturing(stream);
  positions(event) = end_of(stream);
}

void SimulatedStreams::record_all(EventHandle event) { positions(event) = ends_of_all_streams(); }

bool SimulatedStreams::is_finished(EventHandle event) {
  return std::ranges::all_of(positions(event), [this](const auto& position) {
    return queues_.at(position.first).finished >= position.second;
  });
}

bool SimulatedStreams::is_stalled(EventHandle event) { return is_stalled(positions(event)); }

void SimulatedStreams::finish_up_to(EventHandle event) { finish_up_to(positions(event)); }

StreamId SimulatedStreams::resolve(StreamId stream) const {
  return stream == StreamId{} && in_green_context_ ? green_default_.value_or(stream) : stream;
}

SimulatedStreams::Queue& SimulatedStreams::usable(StreamId stream) {
  const auto found = queues_.find(resolve(stream));
  require(found != queues_.end(), "used a stream of another device");
  require(!found->second.destroyed, "used a stream that was destroyed");
  return found->second;
}

SimulatedStreams::Queue& SimulatedStreams::not_capturing(StreamId stream) {
  require(!is_capturing(stream), "made a call that the stream's capture forbids");
  return usable(stream);
}

SimulatedStreams::Capture& SimulatedStreams::capture_of(StreamId stream) {
  require(is_capturing(stream), "the stream is not capturing");
  return usable(stream).capture;
}

SimulatedStreams::Positions& SimulatedStreams::positions(EventHandle event) {
  const auto found = events_.find(event);
  require(found != events_.end(), "used an event that was destroyed, or is on another device");
  return found->second;
}

SimulatedStreams::Positions SimulatedStreams::end_of(StreamId stream) const {
  stream = resolve(stream);
  Positions end = queues_.at(stream).after;
  end[stream] = queues_.at(stream).launched();
  return end;
}

SimulatedStreams::Positions SimulatedStreams::ends_of_all_streams() const {
  require_no_capture();
  Positions ends;
  for (const auto& [stream, queue] : queues_) ends[stream] = queue.launched();
  return ends;
}

void SimulatedStreams::require_no_capture() const {
  for (const auto& [stream, queue] : queues_) {
    require(!queue.is_capturing(), "made a device-wide call during a capture");
  }
}

bool SimulatedStreams::is_stalled(const Positions& positions) const {
  return std::ranges::any_of(positions, [this](const auto& position) {
    const Queue& queue = queues_.at(position.first);
    return queue.stalled && queue.finished < position.second;
  });
}

void SimulatedStreams::finish_up_to(const Positions& positions) {
  require(!is_stalled(positions), "waited for work that never ends");
  for (const auto& [stream, position] : positions) {
    for (Queue& queue = queues_.at(stream); queue.finished < position; ++queue.finished) {
      queue.work.pop_front();
    }
  }
}

}  // namespace keel
