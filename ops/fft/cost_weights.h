// What the cost model charges each kind of kernel. The weights were fitted on an H100 and an H200.
#pragma once

#include "ops/fft/pass_shape.h"

namespace keel {

struct CostWeights {
  double exchange = 10;           ///< Of a stage's trip through shared memory.
  double lone_block = 0.15;       ///< The share of the time that is lost if an SM has only one.
  double few_threads = 0.5;       ///< The same as its threads go down to none.
  double barrier = 0;             ///< The same for each doubling of a block's warps.
  double many_values = 0;         ///< The same if a thread has more than 24.
  bool has_small_blocks = false;  ///< Many blocks of one warp may be the fastest.
  double line_address = 0;        ///< Of a thread's finding its line in global memory.
  double read_scatter = 1;        ///< The share of the scattering cost that counts, for reads.
  double write_scatter = 1;
  double few_bytes = 0.3;  ///< The share of the time that is lost as an SM's bytes go down to none.
  double mirrored_store = 0;  ///< Of the shorter runs in which a mirrored stage writes its bins.
};

/// A kernel that waits for memory needs many threads. One that is bound by its instructions or by
/// shared memory gains more from few stages and from small blocks.
CostWeights weights_for(const PassShape& shape);

/// Such lines need stages that only copy, and do best in small blocks.
bool has_short_lines(const PassShape& shape);
/// No thread count aligns their accesses, and none fills its registers well.
bool has_short_odd_lines(const PassShape& shape);

}  // namespace keel
