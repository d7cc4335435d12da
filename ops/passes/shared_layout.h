#pragma once

#include <cstddef>
#include <vector>

#include "ops/kernels/step.cuh"

namespace keel {

/// Sets the steps' pitches and gaps so that the threads of a warp seldom meet in a bank, within
/// `most_bytes`. Returns the values that shared memory must then hold.
std::size_t lay_out_shared_memory(std::vector<Step>& steps, std::size_t value_size,
                                  std::size_t most_bytes);

}  // namespace keel
