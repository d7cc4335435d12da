#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "allocator/slow_path/blocking_calls.h"

namespace keel {

/// The live blocks of a private pool at one moment, as Inductor's CUDA graph trees save them.
struct PoolCheckpoint {
  struct LiveBlock {
    Address address = 0;
    std::size_t requested = 0;
    StreamIndex stream = 0;
    Tag tag = Tag::none;
    Pool* part = nullptr;
  };

  PoolId pool;
  /// Expires with the pool's last user, since its free memory may be released then.
  std::weak_ptr<void> lifetime_token;
  std::vector<LiveBlock> blocks;
};

/// What CUDA graphs and `torch.cuda.MemPool` ask of one device's private pools. Any thread may call
/// it. A call that names a pool that does not exist throws InvalidArgument.
class MemPools {
 public:
  MemPools(DeviceState& state, BlockingCalls& blocking) : state_(state), blocking_(blocking) {}

  /// Adds a user, and makes the pool if it is new: from `source`, if that is given.
  void retain(PoolId pool, std::optional<SegmentPool::Source> source = std::nullopt);
  void release(PoolId pool);
  int use_count(PoolId pool);
  /// Whether its free blocks serve allocations outside it, when those would otherwise fail.
  void set_use_on_oom(PoolId pool, bool enabled);
  /// Gives each block a segment to itself. The pool must not have been used yet.
  void set_no_split(PoolId pool);

  /// Retains the pool, and sends it the allocations that `filter` accepts until `end_routing`.
  void begin_routing(PoolId pool, PoolRegistry::Filter filter, Stream current);
  void end_routing(PoolId pool);
  /// Keeps `owner` until the last graph has gone from the pool that `stream` is capturing into, and
  /// then drops it under the device lock. False if that capture is not PyTorch's.
  bool keep_with_graph(Stream stream, std::shared_ptr<void> owner);

  /// By address.
  std::vector<PoolCheckpoint::LiveBlock> live_blocks(PoolId pool);
  PoolCheckpoint checkpoint(PoolId pool);
  /// Frees the pool's live blocks and returns their addresses. Then allocates the checkpoint's.
  std::vector<Address> restore(const PoolCheckpoint& checkpoint);

 private:
  std::vector<PoolCheckpoint::LiveBlock> live_blocks_of(const Pool& pool) const;
  Pool& pool_of(const PoolCheckpoint& checkpoint);
  void wait_for_recorded_streams(const PoolCheckpoint& checkpoint);

  DeviceState& state_;
  BlockingCalls& blocking_;
};

}  // namespace keel
