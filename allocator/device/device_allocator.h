#pragma once

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "allocator/core/recorded_frees.h"
#include "allocator/core/snapshot.h"
#include "allocator/device/policy.h"
#include "allocator/device/private_pools.h"
#include "allocator/segment/segment_pool.h"

namespace keel {

/// One device's allocator: all that is the same for every strategy. Any thread may call it.
///
/// It owns the lock, sends each block to its pool, and tries everything before it reports a full
/// GPU. It never waits for the GPU while it holds the lock, or calls a hook other than
/// `describe_caller`.
class DeviceAllocator {
 public:
  /// What it needs from the layers above. The first three may call `free`.
  struct Hooks {
    /// Called before more memory is taken from the driver. It should be cheap.
    std::function<void()> on_miss;
    /// Called when waiting for the GPU did not make room.
    std::function<void()> reclaim;
    /// The memory that FFT plans hold, for an error message.
    std::function<std::size_t()> plan_bytes;
    std::function<History::Caller()> describe_caller;
    /// Called when a request has been given the host's pages.
    std::function<void()> on_spill;
  };

  struct Checkpoint {
    struct Block {
      Address address = 0;
      std::size_t requested = 0;
      StreamIndex stream = 0;
      Tag tag = Tag::none;
      Pool* part = nullptr;
    };
    PoolId pool;
    /// Ends with the pool's last user, since its free memory may go then.
    std::weak_ptr<void> tenure;
    std::vector<Block> blocks;
  };

  /// While the GPU has room, idle memory that awaits other streams may grow to this, or to the
  /// peak of live bytes if that is more. Past that the host waits a little for them. Doing so
  /// sooner would keep the streams from overlapping.
  static constexpr std::size_t kLeastAwaitingBound = 512_MiB;

  DeviceAllocator(Driver& driver, DeviceId device, EventManager& events, Policy policy,
                  Hooks hooks = {});
  /// Waits for the GPU, and gives everything back.
  ~DeviceAllocator();

  /// Size 0 gives address 0. Throws OutOfMemory, and is as usable afterwards as before.
  Address allocate(std::size_t size, Stream stream, Tag tag = Tag::none);
  /// The size of the block that a request got.
  std::size_t rounded(std::size_t size) const { return ledger_.rounded(size); }
  /// The size that the block was rounded to, or 0 if it is not a live block of this device.
  std::size_t free(Address block);
  /// When the block is freed, keeps it from reuse until the work then queued on `stream` has
  /// finished. `events` is the manager of that stream's device, and must outlive this. Ignores what
  /// is not a live block.
  void record_stream(Address block, Stream stream, EventManager& events);
  /// Notes that a stream is permanent, though later calls may not know it.
  void add_stream(Stream stream);

  /// Allocates exactly these addresses, from the pool that `allocate` would use.
  /// @throws InvalidArgument unless they are free memory that `stream` has there.
  void allocate_at(Range block, Stream stream, Tag tag = Tag::none);
  /// Where a live block was allocated, if that was recorded.
  Stack stack_of(Address block);
  /// Adds an entry about a live block to the history. False if none starts here.
  bool annotate(Address block);

  /// Lets kernels on `peer` use every block, present and future.
  void add_peer(DeviceId peer);
  /// Nothing if it is not a live block of this device.
  std::optional<Backing> backing(Address block);
  /// What `make` returned the first time that this live block was shared. It is dropped at the
  /// free. Throws InvalidArgument if the block is asleep or spilled.
  std::shared_ptr<void> share(Address block, const std::function<std::shared_ptr<void>()>& make);
  /// Drops that early, for each of the tag's blocks that `is_closed` accepts, so that it may sleep.
  void unshare(Tag tag, const std::function<bool(Address)>& is_closed);

  /// Gives the driver the unused memory of the shared pool and of pools that have no user, or of
  /// `only` one. Waits for the GPU if there is any, and so does nothing during a capture.
  void empty_cache(std::optional<PoolId> only = std::nullopt);
  /// The same for at least the memory of the freed block that was at this address.
  void release_cached_at(Address address);
  /// Waits for the GPU, unless that would break a capture. Says whether it did.
  [[nodiscard]] bool synchronize();
  /// Calls `action` while no capture can start, unless one may be under way or is waiting to
  /// start, which overlapping calls could otherwise put off for ever. Says whether it did.
  bool unless_capturing(const std::function<void()>& action);
  /// With caching off, each block outside a private pool is a segment that goes back at its free.
  /// A policy that does not cache stays so.
  void set_caching(bool enabled);
  /// Whether new blocks lie in cudaMalloc segments, under a policy that would give them pages.
  void set_use_segments(bool enabled);
  /// As RecordedFrees's.
  void set_reuse_in_captures(bool enabled);
  /// Whether it has ever served a stream. Until then, it has not created the device's context.
  bool is_in_use() const;

  /// The most that is ever held from the driver: at first, the whole GPU.
  std::size_t limit() const;
  void set_limit(std::size_t bytes);
  /// About the largest block that could be allocated now.
  std::size_t largest_available();

  // Private pools. A call that names one that does not exist throws InvalidArgument.

  /// Adds a user, and makes the pool if it is new: from `source`, if that is given.
  void retain_pool(PoolId pool, std::optional<SegmentPool::Source> source = std::nullopt);
  void release_pool(PoolId pool);
  int pool_users(PoolId pool);
  /// Whether its free blocks serve allocations outside it, when those would otherwise fail.
  void set_lends_when_full(PoolId pool, bool lends);
  /// Gives each block a segment to itself. The pool must not have been used yet.
  void set_one_block_a_segment(PoolId pool);
  /// Retains the pool, and sends it what `filter` accepts until `end_routing`.
  void begin_routing(PoolId pool, PrivatePools::Filter filter, Stream current);
  void end_routing(PoolId pool);
  /// Keeps `owner` until the last graph has gone from the pool that `stream` is capturing into, and
  /// then drops it under the lock. False if that capture is not PyTorch's.
  bool keep_with_graph(Stream stream, std::shared_ptr<void> owner);
  /// By address.
  std::vector<Checkpoint::Block> live_blocks(PoolId pool);
  Checkpoint checkpoint(PoolId pool);
  /// Frees the pool's live blocks and returns their addresses. Then allocates the checkpoint's.
  std::vector<Address> restore(const Checkpoint& checkpoint);

  // Sleep. Under another strategy than `paged`, or during a capture, all but the last throw Error.

  /// What a tag holds that has to stay in place, if anything. `sleep` throws Error for that too.
  std::string why_tag_stays(Tag tag);
  /// The part of a sleep that can run out of memory, to be done on all devices first.
  void prepare_to_save(const Tags& tags, bool keep, std::span<const Address> resident);
  /// Waits for the GPU, empties the cache, and gives back the tags' pages, except those under the
  /// `resident` blocks. With `keep`, their contents are saved. Otherwise only those of small
  /// blocks are, and the rest wake as zeros.
  /// Memory that is asleep already stays as it is. If it throws OutOfMemory, nothing has changed.
  void sleep(const Tags& tags, bool keep, std::span<const Address> resident = {});
  /// If it throws, the tags are still asleep.
  void wake(const Tags& tags, bool release_host);
  std::map<Tag, TagFigures> tag_figures();

  // Watching.

  /// As last seen, with no driver call.
  Statistics statistics();
  /// Takes back the freed blocks whose recorded streams have caught up. Never waits.
  void catch_up();
  void reset_peaks();
  void reset_totals();
  Snapshot snapshot(std::optional<PoolId> only, bool with_history);
  /// Those of a snapshot, without its entry in the history.
  std::vector<Snapshot::Part> segments();
  void configure_history(const History::Options& options);
  void attach_tracker(History::Tracker tracker);
  /// `action` is called under the lock.
  void for_each_private_pool(const std::function<void(const Pool&)>& action) {
    const Lock lock(mutex_);
    for (const auto& [id, entry] : pools_.entries()) action(*entry.pool);
  }

 private:
  using Lock = std::unique_lock<SpinningMutex>;
  struct Request {
    std::size_t requested = 0;
    std::size_t size = 0;
    StreamIndex stream = 0;
    Tag tag = Tag::none;
    Pool& pool;  ///< The part for that tag.

    Request in(Pool& other) const { return {requested, size, stream, tag, other}; }
  };
  /// For a scope, keeps PyTorch from starting a capture, which a device-wide call would break.
  class NoCapture;

  // All of these are called with the lock held, and most may let go of it meanwhile.

  Address allocate_slowly(std::size_t requested, StreamIndex stream, Tag tag, bool capturing);
  std::shared_ptr<Pool> choose_pool(StreamIndex stream, Tag tag, bool capturing);
  Pool& part_of(Pool& pool, Tag tag, bool registered);
  void free_with_notes(Address address, BlockTable::Block& block);
  // Those that return an address give 0 if they found no room.
  Address find_block(const Request& request);
  Address admit(Placed block, const Request& request);
  Address adopt(const Request& request);
  Address grow(const Request& request);
  Address wait_for_streams(Address (DeviceAllocator::*attempt)(const Request&),
                           const Request& request, std::size_t bound);
  Address keep_reserve(const Request& request);
  Address scavenge(const Request& request);
  Address recover(const Request& request);
  Address grow_or_spill(const Request& request);
  Address spill(const Request& request);
  [[noreturn]] void throw_out_of_memory(const Request& request);
  /// Says whether it waited. If so, it also called `then` before any capture could start.
  bool wait_unless_capturing(const std::function<void()>& then = [] {});
  void wait_for_device();
  std::vector<std::shared_ptr<Pool>> pools_to_empty(std::optional<PoolId> only);
  void release_cached(std::optional<PoolId> only);
  void end_registration(PrivatePools::Entry& entry);
  void release_own_unused(Pool& pool);
  void poll_events();
  std::vector<Snapshot::Part> segments_of(std::optional<PoolId> only);
  std::size_t room_under_limit() const;
  std::size_t allowance() const;
  std::vector<Checkpoint::Block> live_blocks(const Pool& pool) const;
  std::size_t kept_for_pools();
  Dormitory& dormitory();
  std::vector<Range> prepare_to_sleep(const Tags& tags, bool keep,
                                      std::span<const Address> resident);
  std::vector<Range> small_blocks(const Dormitory& beds) const;
  std::string what_must_stay(const Tags& tags);

  Driver& driver_;
  const DeviceId device_;
  EventManager& events_;
  const Policy policy_;
  const Hooks hooks_;

  std::mutex sleep_mutex_;  ///< Taken before the other.
  mutable SpinningMutex mutex_;
  bool caching_ = policy_.caches;
  bool use_segments_ = false;
  std::size_t limit_;
  Statistics statistics_;
  History history_;
  StreamFences fences_;
  const Pool::Context context_;
  const std::shared_ptr<Pool> shared_;
  const std::shared_ptr<Pool> uncached_;
  PrivatePools pools_;
  BlockTable ledger_;
  RecordedFrees recorded_;
  /// This device and those whose streams its blocks were recorded on, with their managers.
  std::map<DeviceId, EventManager*> using_devices_;
  int device_wide_calls_ = 0;
  int waiting_captures_ = 0;
  std::condition_variable_any device_wide_calls_ended_;
};

class DeviceAllocator::NoCapture {
 public:
  explicit NoCapture(DeviceAllocator& gpu) : gpu_(gpu) { ++gpu_.device_wide_calls_; }
  NoCapture(const NoCapture&) = delete;
  NoCapture& operator=(const NoCapture&) = delete;
  ~NoCapture() {
    if (--gpu_.device_wide_calls_ == 0) gpu_.device_wide_calls_ended_.notify_all();
  }

 private:
  DeviceAllocator& gpu_;
};

}  // namespace keel
