#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "runtime/driver.h"
#include "runtime/simulated/simulated_memory.h"

namespace keel {

/// One simulated GPU's streams and events. Work stays queued until it is told to finish.
class SimulatedStreams {
 public:
  /// A kernel, known by the bytes that it touches.
  struct Work {
    Range addresses;
    std::vector<Range> physical;
  };

  explicit SimulatedStreams(DeviceId device);

  StreamId create_stream();
  /// Work that is queued still runs, as on a real GPU.
  void destroy_stream(StreamId stream);
  void launch(StreamId stream, Work work);
  void serialize(StreamId stream);
  /// Its queued work does not end until `finish`, whoever waits for it.
  void stall(StreamId stream);
  /// From now on, the default stream's handle means a green context's stream, or the primary one's.
  void use_green_context(bool green);
  bool in_green_context() const { return in_green_context_; }
  void finish(StreamId stream);
  void wait_for(StreamId stream);
  /// Says whether there was any work. Captures are no concern of this call.
  bool finish_all();
  bool is_idle(StreamId stream);

  bool any_work_uses(Range addresses) const;
  bool other_stream_touches(StreamId stream, const std::vector<Range>& physical) const;
  /// Whether the stream's next kernel could overlap one that reaches these bytes at other
  /// addresses.
  bool may_overlap_alias(StreamId stream, const Work& next) const;

  /// While a `blocking` stream is capturing, any work on the default stream would break it.
  void begin_capture(StreamId stream, bool blocking);
  /// Also for the streams that have joined it.
  void end_capture(StreamId stream);
  bool is_capturing(StreamId stream);
  void require_no_capture() const;
  std::vector<GraphNode> capture_dependencies(StreamId stream);
  std::vector<GraphNode> capture_ancestors(StreamId stream);
  /// `theirs` holds `other`, and may be another device's.
  void order_after(StreamId stream, SimulatedStreams& theirs, StreamId other);

  EventHandle create_event();
  void destroy_event(EventHandle event);
  void record(EventHandle event, StreamId stream);
  void record_all(EventHandle event);
  bool is_finished(EventHandle event);
  bool is_stalled(EventHandle event);
  void finish_up_to(EventHandle event);

 private:
  /// How much of each stream's work has to finish first.
  using Positions = std::map<StreamId, std::uint64_t>;

  /// A stream's part in a capture.
  struct Capture {
    std::shared_ptr<bool> is_under_way;  ///< Shared by all the streams in it.
    std::set<GraphNode> dependencies;
    std::set<GraphNode> ancestors;
  };
  struct Queue {
    std::deque<Work> work;
    std::uint64_t finished = 0;
    Positions after;  ///< What its next work is ordered after, directly or through other streams.
    std::uint64_t serialized = 0;  ///< No later work overlaps this much.
    Capture capture;
    bool stalled = false;
    bool destroyed = false;

    bool is_capturing() const { return capture.is_under_way && *capture.is_under_way; }
    std::uint64_t launched() const { return finished + work.size(); }
  };

  StreamId resolve(StreamId stream) const;
  Queue& usable(StreamId stream);
  Queue& not_capturing(StreamId stream);
  Capture& capture_of(StreamId stream);
  Positions& positions(EventHandle event);
  Positions end_of(StreamId stream) const;
  Positions ends_of_all_streams() const;
  bool is_stalled(const Positions& positions) const;
  void finish_up_to(const Positions& positions);

  std::uintptr_t next_handle_;
  std::optional<StreamId> green_default_;
  bool in_green_context_ = false;
  std::map<StreamId, Queue> queues_;
  std::map<EventHandle, Positions> events_;
};

}  // namespace keel
