// Plans a batch of small matrix products, with any strides, as one kernel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "ops/bmm/params.cuh"
#include "ops/plan/planned.h"
#include "ops/plan/program.h"

namespace keel {

/// Identifies the kernel. See KernelSpec.
struct BmmKernelSpec {
  using Params = BmmParams;

  std::string name() const;
  Kernel build(Target target) const;
  bool operator==(const BmmKernelSpec&) const = default;

  Precision precision;  ///< float32 or float64.
  bool is_complex;
};

/// Each product is (rows, depth) by (depth, columns). No size is zero.
struct BmmProblem {
  BmmKernelSpec values;
  std::int64_t batch;
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;
  StridedMatrices left;
  StridedMatrices right;
  StridedMatrices output;  ///< Not conjugated.
};

/// The elements that the kernel reads and writes for one product. Unless the batch is innermost in
/// memory, each is an access of its own, and the kernel's time follows this count.
std::int64_t accesses_per_product(const BmmProblem& problem);

/// The program's input is the left matrices, and its one operand the right ones.
Planned<Program> plan_bmm(const BmmProblem& problem);

}  // namespace keel
