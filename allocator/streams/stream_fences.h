#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "allocator/common/flat_map.h"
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
/// A free only notes the current epoch. `advance` ends the epoch with one device-wide event, which
/// covers every free so far. A fence has passed when *every* stream of the device has, whether Keel
/// has seen it or not: PyTorch moves memory between streams only through cudaFree, and programs
/// count on its wait in place of `record_stream`. The caller holds the lock.
class StreamFences {
 public:
  /// The host waits for an event only until it is this old. The work before it may never end, as
  /// under a persistent kernel, or may itself be waiting for what the host has yet to queue.
  static constexpr std::chrono::milliseconds kMaxWait{250};
  static constexpr unsigned kIndexBits = 20;

  /// What one stream may use, as of the last `advance`.
  struct Completed {
    bool admits(Fence fence) const { return fence.owner == stream || fence.epoch <= passed; }

    std::optional<StreamIndex> stream;
    Epoch passed = 0;
  };
  /// The next device-wide event to finish, and how long it is worth waiting for.
  struct Pending {
    EventHandle event{};
    Driver::Time deadline;
  };

  /// While `may_be_capturing` says so, no stream is touched: another thread could draw any of them
  /// into the capture between the question and the call, and the call would break it. While it
  /// `has_graphs`, only events tell how far a stream has come, as `Driver::is_idle` demands.
  StreamFences(Driver& driver, DeviceId device, std::function<bool()> may_be_capturing,
               std::function<bool()> has_graphs);

  StreamIndex watch(Stream stream) {
    const StreamIndex* known = indices_.find(static_cast<std::uintptr_t>(stream.id));
    if (known != nullptr && streams_[*known].stream.permanent >= stream.permanent) return *known;
    return add(stream);
  }
  Stream stream(StreamIndex index) const { return streams_[index].stream; }
  std::size_t stream_count() const { return streams_.size(); }
  bool may_be_capturing() const { return may_be_capturing_(); }
  Epoch epoch() const { return epoch_; }

  /// Asks the driver how far the device has come. Records an event unless one covers the frees of
  /// the `wanted` epoch already. Never waits.
  void advance(Epoch wanted);
  /// The same for one permanent stream, and the present epoch.
  void advance_stream(StreamIndex index);
  /// Nothing if no event of this epoch or an earlier one is pending, or the oldest is overdue.
  std::optional<Pending> oldest_pending(Epoch latest) const;

  /// A stream's own earlier work comes first anyway. With no stream: what may be unmapped.
  Completed completed(std::optional<StreamIndex> stream) const {
    return {stream, device_wide_.passed};
  }
  /// Whether one stream's work of that epoch has finished.
  bool has_reached(StreamIndex index, Epoch epoch) const {
    return epoch <= streams_[index].progress.passed || epoch <= device_wide_.passed;
  }

  /// For a wait on the whole device: end the epoch before it, and report that epoch after it.
  Epoch end_epoch() { return epoch_++; }
  void device_has_passed(Epoch epoch);
  Epoch device_passed() const { return device_wide_.passed; }

  /// Notes that the stream's next blocks may lie where its queued kernels use other addresses. CUDA
  /// leaves that undefined if the kernels overlap, which programmatic dependent launch lets them.
  void note_change_of_address(StreamIndex index) { streams_[index].has_changed_address = true; }
  bool has_changed_address(StreamIndex index) const { return streams_[index].has_changed_address; }
  /// To be called before a block is handed out.
  void serialize_if_needed(StreamIndex index) {
    if (streams_[index].has_changed_address) [[unlikely]]
      serialize(index);
  }

 private:
  struct Mark {
    Epoch epoch = 0;
    Event event;
    Driver::Time time;
  };
  struct Progress {
    Epoch passed = 0;
    std::vector<Mark> marks;  ///< Unfinished, oldest first.
  };
  struct Watched {
    Stream stream;
    bool has_changed_address = false;
    Progress progress;
  };

  StreamIndex add(Stream stream);
  void serialize(StreamIndex index);
  void add_mark(Progress& progress, Event event);
  void poll(Progress& progress);
  static void pass(Progress& progress, Epoch epoch);

  Driver& driver_;
  const DeviceId device_;
  const std::function<bool()> may_be_capturing_;
  const std::function<bool()> has_graphs_;
  EventPool events_;
  Epoch epoch_ = 1;
  Progress device_wide_;
  FlatMap<StreamIndex> indices_;
  std::vector<Watched> streams_;
};

}  // namespace keel
