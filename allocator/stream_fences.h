#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "allocator/flat_map.h"
#include "runtime/driver.h"
#include "runtime/event_pool.h"

namespace keel {

using Epoch = std::uint64_t;
/// A device's streams are numbered from zero, as they are first seen.
using StreamIndex = std::uint32_t;

/// When memory was freed, and by which stream.
struct Fence {
  StreamIndex owner = 0;
  Epoch epoch = 0;
};

/// Knows whether the work queued before a free has finished, at no cost to the free itself.
///
/// A free only notes the current epoch. `advance` ends the epoch with one event for each stream,
/// which covers every free so far. A fence passes when *all* known streams have passed it, not just
/// its owner, because programs that forgot a `record_stream` survive under PyTorch's allocator.
/// The caller provides the lock.
class StreamFences {
 public:
  /// A stream that takes longer than this to pass an event, as under a persistent kernel, holds
  /// back only the memory that it freed itself or was recorded on.
  static constexpr std::chrono::seconds kPatience{5};
  static constexpr unsigned kIndexBits = 20;

  /// What one stream may use, as of the last `advance` or `follow`.
  class Horizon {
   public:
    bool admits(Fence fence) const {
      return fence.owner == stream_ ||
             (fence.epoch <= epoch_ && fences_.has_reached(fence.owner, fence.epoch, stream_));
    }

   private:
    friend StreamFences;
    Horizon(const StreamFences& fences, std::optional<StreamIndex> stream);

    const StreamFences& fences_;
    const std::optional<StreamIndex> stream_;
    Epoch epoch_;
  };

  /// While `may_be_capturing` says so, no stream is touched: another thread could draw any of them
  /// into the capture between the question and the call, and the call would break it. While it
  /// `has_graphs`, only events tell how far a stream has come, as `Driver::is_idle` demands.
  StreamFences(Driver& driver, DeviceId device, std::function<bool()> may_be_capturing,
               std::function<bool()> has_graphs);

  StreamIndex watch(Stream stream) {
    const StreamIndex* known = indices_.find(static_cast<std::uintptr_t>(stream.id));
    if (known != nullptr && timelines_[*known].stream.permanent >= stream.permanent) return *known;
    return add(stream);
  }
  Stream stream(StreamIndex index) const { return timelines_[index].stream; }
  std::size_t stream_count() const { return timelines_.size(); }
  bool may_be_capturing() const { return may_be_capturing_(); }
  Epoch epoch() const { return epoch_; }

  /// Asks the driver how far the streams have come, and marks them again. Never waits.
  void advance();
  /// The same for one permanent stream.
  void advance(StreamIndex index);
  /// Where `advance` could only record events, gives those on idle streams time to finish.
  void linger();

  /// A stream's own earlier work comes first anyway. With no stream: what may be unmapped.
  Horizon horizon(std::optional<StreamIndex> stream) const { return {*this, stream}; }
  /// Whether a stream's work of that epoch has finished, or at least precedes the next work of
  /// `follower`.
  bool has_reached(StreamIndex index, Epoch epoch, std::optional<StreamIndex> follower) const {
    return epoch <= reached(index, follower);
  }

  /// False for a stream that is stuck or may have been destroyed.
  bool can_lead(StreamIndex index) const;
  /// Orders a stream after the oldest mark of the `leaders` that it does not follow yet. False once
  /// it follows them all through `epoch`, or cannot. The host does not wait.
  bool follow(StreamIndex follower, std::span<const StreamIndex> leaders, Epoch epoch);

  /// For a wait on the whole device: end the epoch before it, and report that epoch after it.
  Epoch end_epoch() { return epoch_++; }
  void device_has_passed(Epoch epoch);
  Epoch device_passed() const { return device_passed_; }

 private:
  struct Mark {
    Epoch epoch = 0;
    Event event;  ///< Null if the driver could not record it. Only a wait gets past that.
    Driver::Time time;
  };
  struct Timeline {
    Stream stream;
    Epoch passed = 0;
    std::vector<Mark> marks;     ///< Unfinished, oldest first.
    std::vector<Epoch> follows;  ///< How far it is ordered after each other stream.
    bool stuck = false;
  };

  StreamIndex add(Stream stream);
  Epoch reached(StreamIndex index, std::optional<StreamIndex> follower) const;
  void advance(Timeline& timeline, Epoch epoch);
  void mark(Timeline& timeline, Epoch epoch);
  void poll(Timeline& timeline);

  Driver& driver_;
  const DeviceId device_;
  const std::function<bool()> may_be_capturing_;
  const std::function<bool()> has_graphs_;
  EventPool events_;
  Epoch epoch_ = 1;
  Epoch device_passed_ = 0;
  FlatMap<StreamIndex> indices_;
  std::vector<Timeline> timelines_;
  std::vector<StreamIndex> permanent_;
  /// Stands for all the streams that may have been destroyed, and is marked device-wide.
  std::optional<Timeline> external_;
};

}  // namespace keel
