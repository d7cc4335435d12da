#pragma once

#include <cstddef>
#include <vector>

#include "ops/kernels/step.cuh"
#include "ops/passes/pass_shape.h"

namespace keel {

struct BlockShape {
  std::vector<Step> steps;  ///< With their lanes and slots.
  unsigned threads = 0;
  unsigned resident_blocks = 0;
};

/// Chooses the lanes, the threads and the radices by a model of their cost. Nothing is timed, so
/// the choice, and with it every bit of a result, is the same in each run.
BlockShape choose_block_shape(const PassShape& shape, std::size_t shared_bytes);

/// The shared memory of each of several blocks on a multiprocessor, given what a lone one may have.
std::size_t share_of_each(std::size_t shared_bytes, unsigned blocks);

}  // namespace keel
