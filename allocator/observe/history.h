#pragma once

#include <bitset>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "allocator/common/flat_map.h"
#include "runtime/driver.h"

namespace keel {

/// PyTorch's name for a private pool. All zero is the default pool.
using PoolId = std::pair<unsigned long long, unsigned long long>;
/// A call stack. Only the plugin looks inside, and dropping one takes no lock of the program's.
using Stack = std::shared_ptr<void>;

/// What one device's allocator, or the pinned pool, has done, for those who watch it. The caller
/// holds the lock.
class History {
 public:
  enum class Action {
    allocated,
    freed,
    reusable,  ///< A freed block's recorded streams, if any, have caught up.
    segment_allocated,
    segment_freed,
    pages_mapped,  ///< They have joined a stream and pool at this address, if only by an alias.
    pages_unmapped,
    snapshot,
    out_of_memory,  ///< Its address is the number of bytes that were free.
    annotated,      ///< The program has attached its `user_metadata` to a live block.
  };
  static constexpr std::size_t kActions = static_cast<std::size_t>(Action::annotated) + 1;

  /// The thread in whose call something happened.
  struct Caller {
    std::uint64_t time = 0;
    Stack stack;
    std::string compile_context;
    std::string user_metadata;
  };
  struct Entry {
    Action action{};
    Address address = 0;
    std::size_t size = 0;
    StreamId stream{};
    PoolId pool;
    Caller caller;
  };
  struct Options {
    std::size_t capacity = 0;  ///< The newest entries that are kept. With none, history is off.
    bool stacks_in_entries = true;
    std::bitset<kActions> skipped;
    bool clear = false;
  };
  /// Sees every entry, even with history off. It runs under the allocator's lock.
  using Tracker = std::function<void(const Entry&)>;

  /// So does `describe_caller`. A stack has to be gathered before that, since it can need the GIL.
  explicit History(std::function<Caller()> describe_caller)
      : describe_caller_(std::move(describe_caller)) {}

  void configure(const Options& options);
  void attach(Tracker tracker);
  bool has_trackers() const { return !trackers_.empty(); }
  /// For what concerns the trackers alone.
  void tell_trackers(const Entry& entry) const {
    for (const Tracker& tracker : trackers_) tracker(entry);
  }

  bool is_wanted() const { return wanted_; }
  void note(Action action, Address address, std::size_t size, StreamId stream, PoolId pool);

  /// Oldest first.
  const std::deque<Entry>& entries() const { return entries_; }
  /// Where the block or segment that starts here was allocated, if that is known.
  Stack stack_of_block(Address block) const;
  Stack stack_of_segment(Address segment) const;

 private:
  void track_stacks(Entry& entry);
  void update_wanted();

  const std::function<Caller()> describe_caller_;
  bool wanted_ = false;
  Options options_;
  std::vector<Tracker> trackers_;
  std::deque<Entry> entries_;
  FlatMap<Stack> block_stacks_;
  FlatMap<Stack> segment_stacks_;
};

}  // namespace keel
