// From a pass's dimensions to what its kernel is told. The dimensions start with its axes.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "ops/kernels/arguments.cuh"
#include "ops/passes/pass_shape.h"
#include "ops/problem.h"

namespace keel {

/// How far apart its elements are. A dimension that is expanded or has one element says nothing of
/// order, and counts as outermost.
std::int64_t input_spacing(const Dimension& dimension);
std::int64_t output_spacing(const Dimension& dimension);

Access access_to(std::span<const Dimension> dimensions, int axes, Precision precision,
                 bool centered, std::int64_t (*spacing)(const Dimension&));

/// Nothing if the kernel cannot index them. It uses the batch's dimensions as scratch. A pass that
/// cuts rows has them innermost first, and for any other it finds the best order.
std::optional<Addressing> address(const PassShape& shape, std::span<Dimension> dimensions);

}  // namespace keel
