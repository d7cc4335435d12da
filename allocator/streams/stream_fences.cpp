#include "allocator/streams/stream_fences.h"

#include <algorithm>

#include "runtime/device_wide.h"
#include "runtime/errors.h"

namespace keel {
namespace {

/// With this many pending, the second oldest goes. The oldest shows progress, and the newest covers
/// the most.
constexpr std::size_t kMaxMarks = 32;

}  // namespace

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
    if (streams_.size() >> kIndexBits != 0) {
      throw Error("Keel cannot tell more than ", streams_.size(), " streams apart. Reuse them.");
    }
    streams_.emplace_back();
    indices_[key] = static_cast<StreamIndex>(streams_.size() - 1);
  }
  streams_[indices_[key]].stream = stream;
  return indices_[key];
}

void StreamFences::advance(Epoch wanted) {
  if (may_be_capturing_()) return;
  poll(device_wide_);
  const std::vector<Mark>& marks = device_wide_.marks;
  if (wanted <= (marks.empty() ? device_wide_.passed : marks.back().epoch)) return;
  Event event = events_.take();
  if (!record_all_streams(driver_, device_, *event)) return;
  if (marks.empty() && finishes_at_once(driver_, device_, *event)) {
    pass(device_wide_, end_epoch());
  } else {
    add_mark(device_wide_, std::move(event));
  }
}

void StreamFences::advance_stream(StreamIndex index) {
  const Stream asked = stream(index);
  // From another context, the default stream's handle would mean another stream.
  if (asked.id == StreamId{} && !driver_.in_primary_context(device_)) return;
  if (may_be_capturing_() || driver_.is_capturing(asked)) return;
  Progress& progress = streams_[index].progress;
  // A new event takes some microseconds to finish even on an idle stream, so ask first.
  if (!has_graphs_() && driver_.is_idle(asked)) return pass(progress, end_epoch());
  Event event = events_.take();
  driver_.record(*event, asked);
  // Another thread may just have drawn the stream into a foreign capture. The record does that no
  // harm, but asking about the event would break it.
  if (driver_.is_capturing(asked)) return;
  add_mark(progress, std::move(event));
  poll(progress);
}

std::optional<StreamFences::Pending> StreamFences::oldest_pending(Epoch latest) const {
  if (device_wide_.marks.empty()) return std::nullopt;
  const Mark& oldest = device_wide_.marks.front();
  const Driver::Time deadline = oldest.time + kMaxWait;
  if (oldest.epoch > latest || driver_.now() >= deadline) return std::nullopt;
  return Pending{*oldest.event, deadline};
}

void StreamFences::device_has_passed(Epoch epoch) { pass(device_wide_, epoch); }

/// A graph's pool has no aliases, and the default stream takes no work while a blocking stream is
/// capturing. In both cases this is left to a later allocation.
void StreamFences::serialize(StreamIndex index) {
  if (driver_.is_capturing(stream(index))) return;
  driver_.serialize(stream(index));
  streams_[index].has_changed_address = false;
}

void StreamFences::add_mark(Progress& progress, Event event) {
  if (progress.marks.size() == kMaxMarks) progress.marks.erase(progress.marks.begin() + 1);
  progress.marks.push_back({end_epoch(), std::move(event), driver_.now()});
}

void StreamFences::poll(Progress& progress) {
  while (!progress.marks.empty() && driver_.is_finished(device_, *progress.marks[0].event)) {
    pass(progress, progress.marks[0].epoch);
  }
}

void StreamFences::pass(Progress& progress, Epoch epoch) {
  progress.passed = std::max(progress.passed, epoch);
  std::erase_if(progress.marks, [epoch](const Mark& mark) { return mark.epoch <= epoch; });
}

}  // namespace keel
