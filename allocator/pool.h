#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>

#include "allocator/statistics.h"
#include "allocator/stream_fences.h"
#include "runtime/driver.h"

namespace keel {

/// Every block starts at a multiple of this, and its size is rounded up to one.
constexpr std::size_t kAlignment = 512;

/// A strategy for one device: where blocks go, and what is held from the driver for them.
///
/// Sizes are positive multiples of kAlignment. No method waits for the card, and the caller
/// provides the lock.
class Pool {
 public:
  /// What a pool shares with the allocator that owns it.
  struct Context {
    Driver& driver;
    DeviceId device;
    StreamFences& fences;
    Statistics& statistics;
  };
  using Factory = std::function<std::unique_ptr<Pool>(const Context&)>;

  Pool() = default;
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  /// Gives everything back to the driver, so no work may be queued.
  virtual ~Pool() = default;

  /// A block from what is ready for `stream`. Makes no driver call.
  virtual std::optional<Address> reuse(std::size_t size, StreamId stream) = 0;
  /// A block by any means, taking at most `allowance` more bytes from the driver. When it fails,
  /// also by throwing, it has taken none.
  virtual std::optional<Address> allocate(std::size_t size, StreamId stream,
                                          std::size_t allowance) = 0;
  /// Takes back a block, with the size and stream that it was allocated for. No driver call.
  virtual void free(Address block, std::size_t size, StreamId stream) = 0;

  /// Lets kernels on `peer` use every block, present and future.
  virtual void add_peer(DeviceId peer) = 0;

  /// Whether `release_cached` would have anything to do once all work had finished.
  virtual bool has_cached() const = 0;
  /// Gives the driver all unused memory whose fence has passed.
  virtual void release_cached() = 0;
};

}  // namespace keel
