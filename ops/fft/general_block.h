// Lays out a block FFT for a general kernel.
#pragma once

#include <cstddef>
#include <vector>

#include "ops/fft/device/general_layout.cuh"
#include "ops/fft/pass_shape.h"

namespace keel {

/// The launch bound of every general kernel, which leaves registers for the largest radix.
constexpr unsigned kMaxGeneralThreads = 512;

struct GeneralBlock {
  GeneralLayout layout;  ///< Without the operator's constants.
  unsigned shared_values;
};

unsigned general_ffts_per_block(const PassShape& shape, std::size_t shared_bytes);

/// `stages` are the shape's `essential_stages`, with their tables placed. They get their FFTs.
GeneralBlock lay_out_general_block(const PassShape& shape, std::vector<Stage>& stages,
                                   unsigned ffts);

}  // namespace keel
