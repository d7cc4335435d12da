#pragma once

#include <functional>

#include "runtime/driver.h"

namespace keel {

/// What a captured copy needs to go by way of the host.
struct Staging {
  Address buffer = 0;  ///< Pinned, and kept for as long as the graph.
  Stream stream;       ///< Of the other device. It has no work, and is in no other capture.
};

/// Queues a copy between two devices' memory, on a stream of either.
///
/// Unlike cudaMalloc's memory, pages are out of a plain copy's reach without peer access. CUDA's
/// peer copy reaches them, but no graph can capture that, so there each device copies its own part.
inline void copy_across(Driver& driver, Location to, Location from, std::size_t size, Stream stream,
                        bool has_peer_access, const std::function<Staging(DeviceId)>& stage = {}) {
  if (has_peer_access || (driver.is_segment(to) && driver.is_segment(from))) {
    return driver.copy(to.address, from.address, size, stream);
  }
  if (!driver.is_capturing(stream)) return driver.copy_between(to, from, size, stream);

  const bool on_source = stream.device == from.device;
  const auto [buffer, other] = stage(on_source ? to.device : from.device);
  if (on_source) driver.copy(buffer, from.address, size, stream);
  driver.order_after(other, stream);
  driver.copy(on_source ? to.address : buffer, on_source ? buffer : from.address, size, other);
  driver.order_after(stream, other);
  if (!on_source) driver.copy(to.address, buffer, size, stream);
}

}  // namespace keel
