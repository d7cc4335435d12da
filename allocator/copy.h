#pragma once

#include "runtime/driver.h"

namespace keel {

/// Queues a copy between two devices' blocks, on a stream of either.
///
/// Unlike cudaMalloc's memory, pages are out of a plain copy's reach without peer access. With it
/// the plain copy is preferred, because a graph can capture that one.
inline void copy_across(Driver& driver, Location to, Location from, std::size_t size, Stream stream,
                        bool has_peer_access) {
  if (has_peer_access) {
    driver.copy(to.address, from.address, size, stream);
  } else {
    driver.copy_between(to, from, size, stream);
  }
}

}  // namespace keel
