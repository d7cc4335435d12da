#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "allocator/observe/history.h"
#include "runtime/per_thread.h"

namespace keel {

/// The users of each `torch.cuda.HostMemPool`, and the threads that are routed to it. Any thread
/// may call it. The routes that a thread leaves open end with the thread.
class HostMemPools {
 public:
  /// The new pool has one owner.
  /// @throws InvalidArgument if it exists, or is (0, 0).
  void create(PoolId pool);
  /// Adds an owner. False if the pool does not exist, or has lost its last one.
  bool retain(PoolId pool);
  /// Takes an owner away. False if the pool does not exist.
  bool release(PoolId pool);
  /// Its owners and its open routes. A pool exists for as long as it has any.
  int users(PoolId pool);

  /// Sends the calling thread's allocations to the pool until `end_route`. Routes nest.
  /// @throws InvalidArgument unless the pool has an owner.
  void begin_route(PoolId pool);
  /// @throws InvalidArgument unless the calling thread's innermost route goes to this pool.
  void end_route(PoolId pool);
  /// Where that route goes, or (0, 0) if the calling thread has none. It takes no lock.
  PoolId current() const;

 private:
  using Route = std::shared_ptr<const PoolId>;
  struct Entry {
    int owners = 0;
    Route route;  ///< Each open route is a copy of this.

    int users() const { return owners + static_cast<int>(route.use_count()) - 1; }
  };

  /// Null if the pool does not exist. The caller holds the lock.
  Entry* find(PoolId pool);

  std::mutex mutex_;
  std::map<PoolId, Entry> entries_;
  PerThread<std::vector<Route>> routes_;
};

}  // namespace keel
