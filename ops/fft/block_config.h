#pragma once

#include <cstddef>
#include <vector>

#include "ops/fft/device/stage.cuh"
#include "ops/fft/pass_shape.h"

namespace keel {

/// The compile-time design of one block FFT. Making it is a search, which is done once for a plan.
struct BlockConfig {
  /// `shape.max_ffts_per_block(shared_bytes)` must not be zero. The result depends on nothing else.
  BlockConfig(const PassShape& shape, std::size_t shared_bytes);

  unsigned ffts_per_block() const { return stages.front().ffts_per_block; }
  /// All the shared memory of a block, with what its Fusion reserves.
  std::size_t shared_bytes() const {
    return std::size_t{shared_values} * complex_size(shape.precision()) + shape.reserved_bytes();
  }

  PassShape shape;
  std::vector<Stage> stages;
  unsigned threads = 0;
  unsigned blocks_per_sm = 0;  ///< The launch bound that limits the registers.
  /// The complex values that the FFT itself has in shared memory and in the tables. An operator's
  /// own start after them.
  unsigned shared_values = 0;
  unsigned table_values = 0;
};

}  // namespace keel
