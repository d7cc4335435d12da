#pragma once

#include <vector>

#include "allocator/core/block_table.h"

namespace keel {

/// One device's memory at one moment. Each segment's blocks cover it exactly, in order.
struct Snapshot {
  struct Block {
    enum class State { live, waiting, unused };

    State state = State::unused;
    std::size_t size = 0;
    std::size_t requested = 0;
    Stack stack;
  };
  struct Part {
    Segment segment;
    PoolId pool;
    Stack stack;
    std::vector<Block> blocks;
  };

  std::vector<Part> segments;  ///< By address.
  std::vector<History::Entry> history;
};

/// The pools' segments, divided among the ledger's blocks.
std::vector<Snapshot::Part> describe_segments(std::span<const Pool* const> pools,
                                              const BlockTable& ledger, const History& history);

}  // namespace keel
