#pragma once

#include <vector>

#include "allocator/pool/block_table.h"

namespace keel {

/// One device's memory at one moment. Each segment's blocks cover it exactly, in order.
struct Snapshot {
  struct BlockInfo {
    enum class State { live, waiting, unused };

    State state = State::unused;
    std::size_t size = 0;
    std::size_t requested = 0;
    Stack stack;
  };
  struct SegmentInfo {
    Segment segment;
    PoolId pool;
    Stack stack;
    std::vector<BlockInfo> blocks;
  };

  std::vector<SegmentInfo> segments;  ///< By address.
  std::vector<History::Entry> history;
};

/// The pools' segments, divided among the table's blocks.
std::vector<Snapshot::SegmentInfo> describe_segments(std::span<const Pool* const> pools,
                                                     const BlockTable& table,
                                                     const History& history);

}  // namespace keel
