#pragma once

#include <cstddef>
#include <vector>

#include "ops/kernels/step.cuh"
#include "ops/passes/pass_shape.h"

namespace keel {

/// One kernel, as it is compiled and launched.
struct Pass {
  /// `shape.most_lanes(shared_bytes)` must not be zero. The result depends on nothing else.
  Pass(const PassShape& shape, std::size_t shared_bytes);

  unsigned lanes() const { return steps.front().lanes; }

  PassShape shape;
  std::vector<Step> steps;
  unsigned threads = 0;
  unsigned resident_blocks = 0;  ///< On one multiprocessor. This limits the registers.
  std::size_t shared_values = 0;
  std::size_t table_values = 0;
};

}  // namespace keel
