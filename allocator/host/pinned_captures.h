#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "allocator/observe/history.h"
#include "runtime/driver.h"

namespace keel {

/// Keeps pinned blocks from reuse for as long as a CUDA graph may read or write them. Any thread
/// may call it.
///
/// It goes by what PyTorch says of its captures, and attaches nothing to a graph: under driver 580,
/// the launch of a graph that owns a user object can fail while another thread waits for its
/// stream. PyTorch names a graph only by its memory pool, so a block is kept until the pool's last
/// graph has been released and its replays have finished. Nothing says when any other graph goes,
/// so its blocks are kept for ever.
class PinnedCaptures {
 public:
  /// A block is not reused while one of these exists.
  using Token = std::shared_ptr<void>;
  /// Whether a stream is part of the capture. It is called under this object's lock.
  using Filter = std::function<bool(Stream)>;

  explicit PinnedCaptures(Driver& driver) : driver_(driver) {}

  /// Adds a user to the pool. The calling thread is about to capture on `current`, or on the body
  /// of a conditional node if `current` is capturing already.
  void begin(PoolId pool, Filter filter, Stream current);
  void end(PoolId pool);
  /// Takes a user from the pool. Destructors call it, so an unknown pool is no error.
  void release(PoolId pool);
  /// Finds the calling thread's captures that have stopped with no `end`. PyTorch 2.11 calls
  /// neither that nor `release` after a capture has failed.
  void forget_failed();

  /// Keeps the block for the graph that `capturing` is part of.
  void keep(Token block, Stream capturing);
  /// Drops the blocks of released graphs, which may still be replaying on any stream, if
  /// `has_finished` says that the work queued on their device before this call has.
  void drop_released(const std::function<bool(DeviceId)>& has_finished);
  /// Drops every block. No graph may run again.
  void clear();

 private:
  struct Blocks {
    std::set<Token, std::owner_less<>> tokens;
    std::set<DeviceId> devices;
  };
  struct GraphPool {
    int users = 0;
    int failed_users = 0;  ///< Among those, the ones that have no graph.
    Blocks blocks;
  };
  struct Capture {
    PoolId pool;
    Filter filter;
    Stream origin;
    std::thread::id thread;
  };

  bool has_stopped(const Capture& capture);
  void retire_if_unused(PoolId pool);

  Driver& driver_;
  std::mutex mutex_;
  std::vector<Capture> captures_;  ///< Oldest first.
  std::map<PoolId, GraphPool> pools_;
  std::vector<std::shared_ptr<const Blocks>> released_;
  Blocks of_unknown_graphs_;
};

}  // namespace keel
