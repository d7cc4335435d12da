#pragma once

#include <cstddef>
#include <vector>

#include "ops/fft/device/stage.cuh"

namespace keel {

/// Sets the stages' pitches and padding so that a warp seldom has a bank conflict, within
/// `max_bytes`. Returns the values that shared memory must then hold.
std::size_t lay_out_shared_memory(std::vector<Stage>& stages, std::size_t value_size,
                                  std::size_t max_bytes);

}  // namespace keel
