#pragma once

#include <cstddef>

#include "allocator/device/peer_copy.h"

namespace keel {

/// Queues a copy between two devices on `stream`. Where a capture rules out a direct copy, it goes
/// through a pinned buffer of PyTorch's.
void copy_between_devices(Location destination, Location source, std::size_t size, Stream stream,
                          bool peer_access);

}  // namespace keel
