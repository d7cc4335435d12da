// Runs a recorded sequence of allocations through the real allocator, on a simulated card.
#pragma once

#include <cstdint>
#include <span>

#include "allocator/pool.h"

namespace keel {

/// An allocation, or with size 0 a free. `block` and `stream` are any numbers that tell them apart.
struct TraceEvent {
  std::uint64_t block = 0;
  std::uint64_t size = 0;
  std::uint64_t stream = 0;
};

/// The statistics at the end. No kernel runs, so every fence passes at once. A free of a block from
/// before the trace is skipped. Throws OutOfMemory if the trace does not fit on the card.
Statistics replay(std::span<const TraceEvent> trace, const Pool::Factory& make_pool,
                  std::size_t card_size);

}  // namespace keel
