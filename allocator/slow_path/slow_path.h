#pragma once

#include <cstddef>
#include <memory>

#include "allocator/slow_path/cache_releaser.h"

namespace keel {

/// Serves the allocations and frees that DeviceAllocator's fast path cannot: cache misses, private
/// pools, tags and recorded streams. `find_block` lists what a miss tries.
///
/// The caller holds the device lock, which each method may release meanwhile through BlockingCalls.
class SlowPath {
 public:
  /// While the GPU has room, memory that is pending on other streams may take what is reserved past
  /// the peak of live bytes by the larger of these. Beyond that the host waits a little for those
  /// streams. Doing so sooner would keep them from overlapping.
  static constexpr std::size_t kMinPendingBound = 512_MiB;
  static constexpr std::size_t kPendingPercent = 60;

  SlowPath(DeviceState& state, BlockingCalls& blocking, CacheReleaser& releaser)
      : state_(state), blocking_(blocking), releaser_(releaser) {}

  /// `capturing` says whether the stream is.
  /// @throws OutOfMemory, and then keeps nothing for the request.
  Address allocate(std::size_t requested, StreamIndex stream, Tag tag, bool capturing);
  /// Orders the stream's work before a new block is handed out. If that throws, the block is freed.
  void serialize(StreamIndex stream, Address block);
  /// @throws InvalidArgument unless the addresses are free memory of that stream and its pool.
  void allocate_at(Range block, StreamIndex stream, Tag tag, bool capturing);
  /// For a live block that has metadata, and has just been found by `BlockTable::find_to_free`.
  void free(Address address, BlockTable::Entry& block);

 private:
  using Request = AllocationRequest;
  /// Returns the address of the request's block, or 0 if it found no room.
  using Step = Address (SlowPath::*)(const Request&);

  std::shared_ptr<Pool> choose_pool(StreamIndex stream, Tag tag, bool capturing);
  Pool& part_of(Pool& pool, Tag tag, bool registered) const;
  Address find_block(const Request& request);
  [[noreturn]] void throw_out_of_memory(const Request& request);

  Address reuse_cached(const Request& request);
  Address collect_and_reuse(const Request& request);
  Address wait_if_much_is_pending(const Request& request);
  Address keep_reserve_free(const Request& request);
  Address grow(const Request& request);
  Address wait_for_pending(const Request& request);
  Address reuse_any(const Request& request);
  Address spill_again(const Request& request);
  Address empty_cache_and_retry(const Request& request);

  Address reuse_idle(const Request& request);
  Address wait_and_retry(Step step, const Request& request, std::size_t max_pending);
  Address grow_or_spill(const Request& request);
  Address spill(const Request& request);

  DeviceState& state_;
  BlockingCalls& blocking_;
  CacheReleaser& releaser_;
};

}  // namespace keel
