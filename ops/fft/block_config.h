#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "ops/fft/device/general_layout.cuh"
#include "ops/fft/pass_shape.h"
#include "ops/jit/target.h"

namespace keel {

/// The design of one block FFT. Making it is a search, which is done once for a plan.
struct BlockConfig {
  /// A block of the target must hold one of the FFTs, and a general one takes only lines. The
  /// result depends on nothing else.
  BlockConfig(const PassShape& shape, Target target);

  /// For functors that work out each point's place, and would spill. An SM gives up an eighth of
  /// its blocks, if it has that many, so that a thread may have more registers.
  void allow_more_registers() { blocks_per_sm -= blocks_per_sm / 8; }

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
  std::optional<GeneralLayout> general;  ///< For `Variant::general`.

 private:
  void design_specialized(std::size_t shared_bytes);
  void design_general(std::size_t shared_bytes);
};

}  // namespace keel
