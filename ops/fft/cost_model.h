#pragma once

#include <cstddef>
#include <vector>

#include "ops/fft/device/stage.cuh"
#include "ops/fft/pass_shape.h"

namespace keel {

struct BlockShape {
  std::vector<Stage> stages;  ///< With their FFTs and threads assigned.
  unsigned threads = 0;
  unsigned blocks_per_sm = 0;
};

/// Chooses the FFTs per block, the threads and the radices by a model of their cost. Nothing is
/// timed, so the choice, and with it every bit of a result, is the same in each run.
BlockShape choose_block_shape(const PassShape& shape, std::size_t shared_bytes);

/// What that search starts from.
unsigned usual_ffts_per_block(const PassShape& shape, std::size_t shared_bytes);

/// The radices that it chooses for contiguous rows with the kind, length and working precision of
/// an axis of `shape`. A plain FFT takes these in every layout, so that no batch changes a bit.
Radices row_radices(const PassShape& shape, int axis, std::size_t shared_bytes);

/// The shared memory of each of several blocks on a multiprocessor, given what a lone one may have.
std::size_t shared_bytes_per_block(std::size_t shared_bytes, unsigned blocks);

}  // namespace keel
