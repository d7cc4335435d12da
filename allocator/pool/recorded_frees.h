#pragma once

#include <deque>
#include <map>
#include <utility>
#include <vector>

#include "allocator/pool/block_table.h"

namespace keel {

/// Freed blocks that wait for the streams that they were recorded on.
///
/// For the device's own permanent streams, a free just joins a queue, and one of the fences' events
/// covers many. Any other stream may be gone later or is out of the fences' sight, so it is marked
/// at the free, through its event manager. The caller holds the device lock.
class RecordedFrees {
 public:
  /// A freed block, and the places in streams that it waits for. The caller enqueues each mark with
  /// its manager, and calls `on_marks_finished` after the last of them has finished.
  struct MarkedBlock {
    Address address = 0;
    std::vector<std::pair<EventManager*, EventManager::Mark>> marks;
  };

  RecordedFrees(const Pool::Context& context, BlockTable& table)
      : context_(context), blocks_(table) {}

  /// For a block that has just been freed and has uses.
  void hold_back(Address address, BlockTable::Entry block);
  /// Marks the streams that could not be marked at the free, because of a capture or a failure.
  void mark_postponed();
  /// The blocks that `hold_back`, `mark_postponed` and `end_capture` have marked since the last
  /// call.
  std::vector<MarkedBlock> take_marked() { return std::exchange(marked_, {}); }
  void on_marks_finished(Address address) { end_one_wait(address, context_.fences.epoch()); }

  /// Asks about the streams that blocks wait for, and recycles what it can. Never waits.
  void advance();
  /// The same for a miss, unless it has only just asked and little memory waits. A tight loop then
  /// gets that much more memory, and stops paying for a question on every turn.
  void advance_unless_just_done();
  /// Recycles the blocks whose recorded streams are known to have caught up.
  void collect();
  /// The bytes that wait in the queues.
  std::size_t pending_bytes() const;

  /// PyTorch's `graph_capture_record_stream_reuse`: a graph's block that is freed while it is being
  /// captured serves the same capture again, once its stream has joined the recorded ones.
  void set_reuse_in_captures(bool enabled) { reuses_in_captures_ = enabled; }
  /// Recycles such blocks of one stream.
  void collect_joined(StreamIndex owner);
  /// Makes those that are left wait like any other. To be called when a capture has ended.
  void end_capture();

 private:
  struct Entry {
    Address address = 0;
    std::size_t size = 0;
    Epoch epoch = 0;
  };
  struct Queue {
    std::deque<Entry> entries;
    std::size_t bytes = 0;
    std::size_t unmarked_bytes = 0;
  };
  struct CapturedFree {
    Address address = 0;
    StreamIndex owner = 0;
    std::vector<GraphNode> last_uses;
  };
  struct Streams {
    StreamIndex recorded = 0;
    StreamIndex owner = 0;

    bool operator<(const Streams& other) const {
      return std::pair(recorded, owner) < std::pair(other.recorded, other.owner);
    }
  };

  bool is_foreign(Stream stream) const {
    return !stream.permanent || stream.device != context_.device;
  }
  bool hold_back_in_capture(Address address, BlockTable::Entry block);
  void wait_for_uses(Address address, BlockTable::Entry block);
  void mark_foreign_uses(Address address);
  void collect(Streams streams, Queue& queue);
  void end_one_wait(Address address, Epoch last_use);

  const Pool::Context context_;
  BlockTable& blocks_;
  std::map<Streams, Queue> queues_;
  std::vector<Address> postponed_;
  std::vector<MarkedBlock> marked_;
  std::optional<Driver::Time> last_miss_;
  bool reuses_in_captures_ = false;
  std::vector<CapturedFree> captured_;
};

}  // namespace keel
