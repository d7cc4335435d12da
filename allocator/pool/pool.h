#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "allocator/common/free_ranges.h"
#include "allocator/common/rounding.h"
#include "allocator/common/tag.h"
#include "allocator/observe/history.h"
#include "allocator/observe/statistics.h"
#include "allocator/pool/tagged_pages.h"
#include "allocator/streams/stream_fences.h"
#include "runtime/driver.h"

namespace keel {

/// A new block, or with address 0 none. It counts in the class of the memory that it lies in.
struct Allocation {
  Address address = 0;
  SizeClass size_class{};

  explicit operator bool() const { return address != 0; }
};

/// Addresses that a pool holds for one stream: one allocation of the driver's, or a run of pages.
struct Segment {
  Range addresses;
  StreamId stream{};
  SizeClass size_class{};
  bool is_pages = false;
  /// Orders a pool's segments alike in ranks that allocate alike, as NCCL needs to register them.
  int serial = 0;
};

/// What a block lies in: a segment, or if there are `pages`, just those.
struct Backing {
  Range addresses;
  std::vector<PageHandle> pages;
  bool on_gpu = true;  ///< False if any of it is asleep or spilled.
};

/// A call that allocates, moves or frees one whole segment. It may wait for the GPU or take the
/// GIL, so a pool does not make it under the device lock, but returns it for the slow path to make.
struct SegmentCall {
  /// Made without the lock. Returns the address of a new segment, if it got one.
  std::function<std::optional<Address>()> call;
  /// Gives the pool that segment, under the lock.
  std::function<void(Address)> add{};
  std::size_t new_bytes = 0;  ///< They count against the limit meanwhile.
};
using SegmentCalls = std::vector<SegmentCall>;

/// A strategy for one device: where blocks go, and what is reserved from the driver for them.
///
/// In a private pool, free memory stays where it is and with its stream, because graphs go on using
/// it. Sizes are positive multiples of kAlignment. The caller holds the device lock, and no method
/// releases it.
class Pool {
 public:
  /// What a pool shares with the allocator that owns it.
  struct Context {
    Driver& driver;
    DeviceId device;
    StreamFences& fences;
    Statistics& statistics;
    History& history;
    std::size_t spill;  ///< As in the Policy.
  };
  using Factory = std::function<std::unique_ptr<Pool>(const Context&)>;

  explicit Pool(PoolId id) : id_(std::move(id)) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  /// Gives everything back to the driver, so no work may be queued.
  virtual ~Pool() = default;

  PoolId id() const { return id_; }
  bool is_private() const { return id_ != PoolId(); }
  /// Another pool of the same strategy.
  virtual std::unique_ptr<Pool> make_private(PoolId id) = 0;

  // Pages can do more than segments. A part is a pool with the same id, whose blocks share no page
  // with any other part's. It lasts as long as the pool, which counts and releases its memory too.

  virtual Pool& part_for(Tag /*tag*/) { return *this; }
  /// The part whose blocks lie in cudaMalloc segments, for libraries that cannot take pages.
  virtual Pool& segment_part() { return *this; }
  /// The part that takes the host's pages where the GPU has no more, if spilling is on.
  virtual Pool* spill_part() { return nullptr; }
  /// Null if its memory cannot sleep. Private pools have the default pool's.
  virtual TaggedPages* tagged_pages() { return nullptr; }

  /// A block from what is ready for `stream`. Makes no driver call, but may change an address.
  virtual Allocation reuse(std::size_t size, StreamIndex stream) = 0;
  /// The same, or from other streams' idle memory. It may ask about them, but maps nothing.
  virtual Allocation reuse_idle(std::size_t size, StreamIndex stream) = 0;
  /// The same, or on new pages or aliases, taking at most `budget` more bytes from the driver. When
  /// it fails, also by throwing, it has taken none.
  virtual Allocation allocate(std::size_t size, StreamIndex stream, std::size_t budget) = 0;
  /// For a pool that grows by segments: the call for one that `reuse` can then serve the block
  /// from. None if that would exceed `budget`.
  [[nodiscard]] virtual SegmentCalls request_segment(std::size_t /*size*/, StreamIndex /*stream*/,
                                                     std::size_t /*budget*/) {
    return {};
  }
  /// `allocate` for a full device, in a way that takes less memory and more driver calls.
  virtual Allocation allocate_on_small_pages(std::size_t /*size*/, StreamIndex /*stream*/,
                                             std::size_t /*budget*/) {
    return {};
  }
  /// A last resort: any free memory that the stream may use, however badly it suits the block.
  virtual Allocation reuse_any(std::size_t size, StreamIndex stream) = 0;
  /// Allocates exactly these free addresses of a private pool.
  virtual Allocation claim(Range block) = 0;
  /// Whether these addresses, which may be any, are free memory that `stream` has here. If so,
  /// `claim` can take them next, in the default pool too.
  virtual bool prepare_claim(Range block, StreamIndex stream) = 0;
  /// Told the bytes that were asked for, unless `reuse` served them at the first try.
  virtual void note_request(Range /*requested*/) {}
  /// Takes back a block whose last work was queued in `epoch` or before. No driver call.
  virtual void free(Range block, Epoch epoch) = 0;

  /// The idle bytes that only a fence keeps from `stream`.
  virtual std::size_t pending_bytes(StreamIndex stream) const = 0;
  /// The idle pages outside private pools.
  struct IdleBytes {
    std::size_t on_gpu = 0;
    std::size_t on_host = 0;
    std::size_t asleep = 0;
  };
  virtual IdleBytes idle_bytes() const { return {}; }
  /// Those on the GPU that this block would not get if it spilled.
  virtual std::size_t unreachable_idle_bytes(std::size_t /*size*/, StreamIndex /*stream*/) const {
    return 0;
  }
  /// Told the most that the device's pools may hold, or nothing if that is all of its memory.
  virtual void set_memory_limit(std::optional<std::size_t> /*bytes*/) {}

  /// Lets kernels on `peer` use every block, present and future, also in the private pools.
  virtual void add_peer(DeviceId peer) = 0;

  virtual std::size_t reserved_bytes() const = 0;
  /// Whether `release_cached` would have anything to do once all work had finished.
  virtual bool has_cached() const = 0;
  /// Releases all unused memory whose fence has passed: pages at once, and segments by the calls
  /// that it returns. Those wait for the GPU, so during a capture there are none.
  [[nodiscard]] virtual SegmentCalls release_cached() = 0;
  /// The same for at least the memory of the freed block that was at this address.
  [[nodiscard]] virtual SegmentCalls release_cached_at(Address /*address*/) {
    return release_cached();
  }
  /// For a pool whose frees wait for the GPU: what it does after that wait.
  [[nodiscard]] virtual SegmentCalls finish_frees() { return release_cached(); }

  virtual std::vector<Segment> segments() const = 0;
  virtual Backing backing(Range block) const = 0;

 private:
  const PoolId id_;
};

}  // namespace keel
