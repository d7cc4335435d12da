#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <thread>
#include <vector>

#include "allocator/core/capture_tracker.h"
#include "allocator/segment/segment_pool.h"

namespace keel {

/// One device's private pools: who uses each, and which allocations are routed to it. The caller
/// holds the device lock.
class PoolRegistry {
 public:
  /// Whether this thread's allocation on a stream belongs in the pool.
  using Filter = std::function<bool(StreamId)>;

  struct Entry {
    /// Shared with the slow path, which may release the lock while it works on the pool.
    std::shared_ptr<Pool> pool;
    int users = 0;
    /// Users that were captures, and failed. PyTorch may or may not come to release them.
    int failed_captures = 0;
    /// When the last user went. A replay may be queued on any stream until the device passes this.
    Epoch released = 0;
    /// A graph, a checkpoint or the pool's own allocator counts on even its free memory.
    bool keeps_free_memory = false;
    bool captured = false;
    bool use_on_oom = false;
    /// A tracker's owner has listed its segments, as NCCL does to register them. NCCL hears of
    /// no new page, so the pool grows by segments from then on.
    bool registered = false;
    std::set<std::shared_ptr<void>> kept_for_graphs;  ///< Until it has no user.
    std::shared_ptr<void> lifetime_token;             ///< Lasts as long as it has users.
    std::optional<SegmentPool::Source> source;        ///< Its own allocator.
  };

  /// New pools have the strategy of `default_pool`.
  PoolRegistry(Pool& default_pool, CaptureTracker& captures, StreamFences& fences)
      : default_pool_(default_pool), captures_(captures), fences_(fences) {}

  std::map<PoolId, Entry>& entries() { return entries_; }
  const std::map<PoolId, Entry>& entries() const { return entries_; }
  /// @throws InvalidArgument if there is none.
  Entry& at(PoolId id);

  /// Adds a user. A pool that is new is made by `make`, if that is given.
  Entry& retain(PoolId id, const std::function<std::unique_ptr<Pool>()>& make = {});
  void release(PoolId id);
  /// Whether it has no user, and no replay of its graphs can still be queued.
  bool is_out_of_use(PoolId id) const;
  /// Forgets the pools that have neither a user nor memory.
  void erase_empty();
  /// Whether a graph that was captured into one of the pools may still be launched.
  bool has_graphs() const;

  /// Sends the pool the allocations that `filter` accepts, until `end_route`. The newest route that
  /// accepts one gets it. `capture` is the stream whose capture the route is for, if any.
  void begin_route(PoolId id, Filter filter, std::optional<Stream> capture);
  void end_route(PoolId id);
  /// When a capture fails, PyTorch can leave its route in place, and destroy what the filter reads.
  void end_failed_captures();
  bool has_routes() const { return !routes_.empty(); }
  bool has_route_to(PoolId id) const;

  /// The pool of this thread's allocation on a stream, or null if no route accepts it.
  Entry* route(StreamId stream);
  /// The pool of the graph that PyTorch is capturing on this stream, or null.
  Entry* capturing_into(StreamId stream);
  /// The pool for captures that PyTorch did not start. Nothing says when such a graph is destroyed,
  /// so it is never released.
  Entry& for_foreign_graphs();

 private:
  struct Route {
    PoolId pool;
    Filter filter;
    std::thread::id thread;
    std::shared_ptr<CaptureTracker::Capture> capture;
  };

  Pool& default_pool_;
  CaptureTracker& captures_;
  StreamFences& fences_;
  std::map<PoolId, Entry> entries_;
  std::vector<Route> routes_;
};

}  // namespace keel
