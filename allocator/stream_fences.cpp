#include "allocator/stream_fences.h"

#include <algorithm>

#include "runtime/errors.h"

namespace keel {
namespace {

/// With this many outstanding on a stream, the second oldest goes. The oldest shows progress, and
/// the recent ones are the ones to follow.
constexpr std::size_t kMostMarks = 32;
/// Each takes about a microsecond.
constexpr int kLingeringPolls = 200;

}  // namespace

StreamFences::Horizon::Horizon(const StreamFences& fences, std::optional<StreamIndex> stream)
    : fences_(fences), stream_(stream), epoch_(fences.epoch_) {
  for (const StreamIndex other : fences.permanent_) {
    if (other == stream || fences.timelines_[other].stuck) continue;
    epoch_ = std::min(epoch_, fences.reached(other, stream));
  }
  if (fences.external_ && !fences.external_->stuck) {
    epoch_ = std::min(epoch_, std::max(fences.external_->passed, fences.device_passed_));
  }
}

StreamFences::StreamFences(Driver& driver, DeviceId device, std::function<bool()> may_be_capturing,
                           std::function<bool()> has_graphs)
    : driver_(driver),
      device_(device),
      may_be_capturing_(std::move(may_be_capturing)),
      has_graphs_(std::move(has_graphs)),
      events_(driver, device) {}

/// A stream that was first given by its bare handle may turn out to be permanent.
StreamIndex StreamFences::add(Stream stream) {
  const auto key = static_cast<std::uintptr_t>(stream.id);
  if (indices_.find(key) == nullptr) {
    if (timelines_.size() >> kIndexBits != 0) {
      throw Error("Keel cannot tell more than ", timelines_.size(), " streams apart. Reuse them.");
    }
    // It cannot be asked during a capture, and must not hold back what had passed before.
    timelines_.emplace_back().passed = may_be_capturing_() ? epoch_ - 1 : 0;
    indices_[key] = static_cast<StreamIndex>(timelines_.size() - 1);
  }
  const StreamIndex index = indices_[key];
  timelines_[index].stream = stream;
  if (stream.permanent) {
    permanent_.push_back(index);
  } else if (!external_) {
    external_ = Timeline();
    external_->stream = stream;
  }
  return index;
}

void StreamFences::advance() {
  if (may_be_capturing_()) return;
  const Epoch epoch = end_epoch();
  // A library can capture without PyTorch's knowledge.
  bool capturing = false;
  for (const StreamIndex index : permanent_) {
    if (driver_.is_capturing(stream(index))) {
      capturing = true;
    } else {
      advance(timelines_[index], epoch);
    }
  }
  if (external_ && !capturing) advance(*external_, epoch);
}

void StreamFences::advance(StreamIndex index) {
  if (may_be_capturing_() || driver_.is_capturing(stream(index))) return;
  advance(timelines_[index], end_epoch());
}

void StreamFences::advance(Timeline& timeline, Epoch epoch) {
  std::vector<Mark>& marks = timeline.marks;
  // A new event takes some microseconds to finish even on an idle stream, so ask first.
  if (timeline.stream.permanent && !has_graphs_() && driver_.is_idle(timeline.stream)) {
    timeline.passed = epoch;
    marks.clear();
  } else {
    mark(timeline, epoch);
    poll(timeline);
  }
  timeline.stuck = !marks.empty() && driver_.now() - marks[0].time > kPatience;
}

void StreamFences::linger() {
  if (!has_graphs_() || may_be_capturing_()) return;
  for (int i = 0; i < kLingeringPolls; ++i) {
    for (const StreamIndex index : permanent_) poll(timelines_[index]);
  }
}

void StreamFences::poll(Timeline& timeline) {
  std::vector<Mark>& marks = timeline.marks;
  while (!marks.empty() && marks[0].event && driver_.is_finished(device_, *marks[0].event)) {
    timeline.passed = marks[0].epoch;
    marks.erase(marks.begin());
  }
}

void StreamFences::mark(Timeline& timeline, Epoch epoch) {
  Event event = events_.take();
  if (timeline.stream.permanent) {
    driver_.record(*event, timeline.stream);
  } else if (!driver_.record_device(*event, device_)) {
    event = nullptr;
  }
  if (timeline.marks.size() == kMostMarks) timeline.marks.erase(timeline.marks.begin() + 1);
  timeline.marks.push_back({epoch, std::move(event), driver_.now()});
}

Epoch StreamFences::reached(StreamIndex index, std::optional<StreamIndex> follower) const {
  const Timeline& timeline = stream(index).permanent ? timelines_[index] : *external_;
  const Epoch passed = std::max(timeline.passed, device_passed_);
  if (!follower || index >= timelines_[*follower].follows.size()) return passed;
  return std::max(passed, timelines_[*follower].follows[index]);
}

bool StreamFences::can_lead(StreamIndex index) const {
  return stream(index).permanent && !timelines_[index].stuck;
}

bool StreamFences::follow(StreamIndex follower, std::span<const StreamIndex> leaders, Epoch epoch) {
  // The handle of an external stream may come to name another, which would follow nothing.
  const Stream behind = stream(follower);
  if (!behind.permanent || may_be_capturing_() || driver_.is_capturing(behind)) return false;

  const Mark* oldest = nullptr;
  StreamIndex ahead = 0;
  for (const StreamIndex leader : leaders) {
    const Epoch so_far = reached(leader, follower);
    if (leader == follower || !can_lead(leader) || so_far >= epoch) continue;
    const std::vector<Mark>& marks = timelines_[leader].marks;
    const auto next = std::ranges::upper_bound(marks, so_far, {}, &Mark::epoch);
    if (next == marks.end() || (oldest != nullptr && oldest->epoch <= next->epoch)) continue;
    oldest = &*next;
    ahead = leader;
  }
  if (oldest == nullptr) return false;
  driver_.order_after(behind, *oldest->event);
  std::vector<Epoch>& follows = timelines_[follower].follows;
  follows.resize(std::max<std::size_t>(follows.size(), ahead + 1));
  follows[ahead] = oldest->epoch;
  return true;
}

void StreamFences::device_has_passed(Epoch epoch) {
  device_passed_ = std::max(device_passed_, epoch);
  const auto catch_up = [epoch](Timeline& timeline) {
    std::erase_if(timeline.marks, [epoch](const Mark& mark) { return mark.epoch <= epoch; });
    timeline.stuck = false;
  };
  for (const StreamIndex index : permanent_) catch_up(timelines_[index]);
  if (external_) catch_up(*external_);
}

}  // namespace keel
