// Plans `torch.roll` over several dimensions as one kernel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ops/plan/planned.h"
#include "ops/plan/program.h"
#include "ops/roll/params.cuh"

namespace keel {

/// The output is contiguous, and aligned to 16 bytes. No size is zero.
struct RollProblem {
  struct Dimension {
    std::int64_t size;
    std::int64_t shift;  ///< From zero, and less than the size.
    std::int64_t input_stride;
  };

  int element_bytes = 0;  ///< 2, 4, 8 or 16.
  Address input = 0;
  std::vector<Dimension> dimensions{};  ///< From the innermost.
};

/// Identifies the kernel. See KernelSpec.
struct RollKernelSpec {
  using Params = RollParams;

  std::string name() const;
  Kernel build(Target target) const;
  bool operator==(const RollKernelSpec&) const = default;

  int word_bytes;  ///< What one access moves.
};

Planned<Program> plan_roll(const RollProblem& problem);

}  // namespace keel
