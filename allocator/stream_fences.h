#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>

#include "runtime/driver.h"
#include "runtime/event_pool.h"

namespace keel {

using Epoch = std::uint64_t;

/// When memory was freed, and by which stream.
struct Fence {
  StreamId owner{};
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
  /// back only the memory that it freed itself.
  static constexpr std::chrono::seconds kPatience{5};

  StreamFences(Driver& driver, DeviceId device)
      : driver_(driver), device_(device), events_(driver, device) {}

  void watch(Stream stream);
  Fence fence(StreamId owner) const { return {owner, epoch_}; }

  /// Asks the driver how far the streams have come, and marks them again. Never waits.
  void advance();

  /// Whether the memory may be unmapped, as of the last `advance`.
  bool has_passed(Fence fence) const { return others_have_passed(fence, std::nullopt); }
  /// Whether `stream` may use the memory. Its own earlier work comes first anyway.
  bool admits(Fence fence, StreamId stream) const {
    return fence.owner == stream || others_have_passed(fence, stream);
  }

  /// For a wait on the whole device: end the epoch before it, and report that epoch after it.
  Epoch end_epoch() { return epoch_++; }
  void device_has_passed(Epoch epoch);

 private:
  struct Progress {
    Epoch passed = 0;
    Event event;  ///< Null unless a mark is outstanding.
    Epoch marked = 0;
    std::optional<Driver::Time> waiting_since;
    bool stuck = false;
  };

  bool others_have_passed(Fence fence, std::optional<StreamId> excused) const;
  void advance(Progress& progress, std::optional<Stream> stream, Epoch epoch);
  void collect(Progress& progress);

  Driver& driver_;
  const DeviceId device_;
  EventPool events_;
  Epoch epoch_ = 1;
  Epoch device_passed_ = 0;
  std::map<StreamId, Progress> permanent_;
  /// Stands for all the streams that may have been destroyed, and is marked device-wide.
  std::optional<Progress> external_;
};

}  // namespace keel
