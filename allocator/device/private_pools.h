#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <thread>
#include <vector>

#include "allocator/segment/segment_pool.h"

namespace keel {

/// One device's private pools: who uses each, which allocations go to it, and whether that is for a
/// capture. The caller provides the lock.
class PrivatePools {
 public:
  /// Whether this thread's allocation on a stream belongs in the pool.
  using Filter = std::function<bool(StreamId)>;

  /// Holds what is allocated in captures that no route accepts. Nothing says when such a graph is
  /// destroyed, so this pool is never released.
  static constexpr PoolId kForeignGraphs{~0ULL, ~0ULL};

  struct Entry {
    /// Shared, since a call on it may let go of the lock.
    std::shared_ptr<Pool> pool;
    int users = 0;
    /// Users that were captures, and failed. PyTorch may or may not come to release them.
    int failed_captures = 0;
    /// When the last user went. A replay may be queued on any stream until the device passes this.
    Epoch retired = 0;
    /// A graph, a checkpoint or the pool's own allocator counts on even its free memory.
    bool keeps_free_memory = false;
    bool captured = false;
    bool lends_when_full = false;
    /// A tracker's owner has listed its segments, as NCCL does to register them. NCCL hears of
    /// no new page, so the pool grows by segments from then on.
    bool registered = false;
    std::set<std::shared_ptr<void>> kept_for_graphs;  ///< Until it has no user.
    std::shared_ptr<void> tenure;                     ///< Lasts as long as it has users.
    std::optional<SegmentPool::Source> source;        ///< Its own allocator.
  };

  PrivatePools(Driver& driver, StreamFences& fences) : driver_(driver), fences_(fences) {}

  std::map<PoolId, Entry>& entries() { return entries_; }
  /// Throws InvalidArgument if there is none.
  Entry& at(PoolId id);

  /// Adds a user. `make` is called if the pool is new.
  Entry& retain(PoolId id, const std::function<std::unique_ptr<Pool>()>& make);
  void release(PoolId id);
  /// Whether it has no user, and no replay of its graphs can still be queued.
  bool is_out_of_use(PoolId id) const;

  /// PyTorch does not say whether a route is for a capture. But it makes such a route just before
  /// the current stream starts to capture, with a filter that accepts only capturing streams.
  bool announces_capture(const Filter& filter, Stream current);
  /// The newest route that accepts an allocation gets it.
  void begin_route(PoolId id, Filter filter, std::optional<Stream> capture);
  void end_route(PoolId id);
  bool has_routes() const { return !routes_.empty(); }
  bool has_route_to(PoolId id) const;
  bool has_capture_from(Stream origin) const;
  /// Null if no route accepts the allocation.
  Entry* route(StreamId stream);
  /// The pool of the graph that PyTorch is capturing on this stream, or null.
  Entry* capturing_into(StreamId stream);
  /// The pool of `kForeignGraphs`.
  Entry& for_foreign_graphs(const std::function<std::unique_ptr<Pool>()>& make);

  /// Whether a graph that was captured into one of them may still be launched.
  bool has_graphs() const;
  bool may_be_capturing();
  /// When a capture fails, PyTorch can leave its route in place, and destroy what the filter reads.
  void end_failed_captures();

 private:
  struct Route {
    PoolId pool;
    Filter filter;
    std::optional<Stream> capture;  ///< The stream on which it starts.
    std::thread::id thread;
    Driver::Time began;
    std::shared_ptr<void> announcement;  ///< Of that capture, to the driver's ForeignGraphs.
    bool seen_capturing = false;
  };

  bool is_capturing(Route& route);

  Driver& driver_;
  StreamFences& fences_;
  std::map<PoolId, Entry> entries_;
  std::vector<Route> routes_;
};

}  // namespace keel
