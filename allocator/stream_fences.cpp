#include "allocator/stream_fences.h"

#include <algorithm>

namespace keel {

void StreamFences::watch(Stream stream) {
  if (stream.permanent) {
    permanent_.try_emplace(stream.id);
  } else if (!external_ && !permanent_.contains(stream.id)) {
    external_ = Progress();
  }
}

void StreamFences::advance() {
  const Epoch epoch = end_epoch();
  bool capturing = false;
  for (auto& [id, progress] : permanent_) {
    const Stream stream{device_, id};
    if (driver_.is_capturing(stream)) {
      capturing = true;
    } else {
      advance(progress, stream, epoch);
    }
  }
  if (external_ && !capturing) advance(*external_, std::nullopt, epoch);
}

void StreamFences::advance(Progress& progress, std::optional<Stream> stream, Epoch epoch) {
  collect(progress);
  if (!progress.event) {
    // A new event takes some microseconds to finish even on an idle stream, so ask first.
    if (stream && driver_.is_idle(*stream)) {
      progress = {};
      progress.passed = epoch;
      return;
    }
    Event event = events_.take();
    if (stream) driver_.record(*event, *stream);
    if (stream || driver_.record_device(*event, device_)) progress.event = std::move(event);
    progress.marked = epoch;
    if (!progress.waiting_since) progress.waiting_since = driver_.now();
    collect(progress);
  }
  progress.stuck = progress.waiting_since && driver_.now() - *progress.waiting_since > kPatience;
}

void StreamFences::collect(Progress& progress) {
  if (!progress.event || !driver_.is_finished(device_, *progress.event)) return;
  const Epoch passed = progress.marked;
  progress = {};
  progress.passed = passed;
}

void StreamFences::device_has_passed(Epoch epoch) {
  device_passed_ = std::max(device_passed_, epoch);
  // No stream is stuck now, whatever the last look showed.
  for (auto& [id, progress] : permanent_) progress.stuck = false;
  if (external_) external_->stuck = false;
}

bool StreamFences::others_have_passed(Fence fence, std::optional<StreamId> excused) const {
  if (fence.epoch <= device_passed_) return true;
  const auto allows = [&](const Progress& progress, bool is_owner) {
    return progress.passed >= fence.epoch || (progress.stuck && !is_owner);
  };
  if (external_ && !allows(*external_, !permanent_.contains(fence.owner))) return false;
  return std::ranges::all_of(permanent_, [&](const auto& item) {
    return item.first == excused || allows(item.second, item.first == fence.owner);
  });
}

}  // namespace keel
