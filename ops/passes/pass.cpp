#include "ops/passes/pass.h"

#include <bit>

#include "ops/passes/block_shape.h"
#include "ops/passes/shared_layout.h"

namespace keel {
namespace {

/// Gives each step the start of its tables, and returns the size of all.
std::size_t place_tables(std::vector<Step>& steps) {
  unsigned size = 0;
  const auto take = [&size](unsigned count) { return (size += count) - count; };
  for (Step& step : steps) {
    if (step.is_pairwise()) step.roots = take(step.items());
    if (step.done > 1) step.roots = take(step.done * std::bit_width(step.radix - 1));
    if (step.from.chirped || step.work == Work::convolve) step.factors = take(step.points);
    if (step.to.chirped) step.factors = steps.front().factors;
    if (step.is_twisted()) step.factors = take(step.row_lanes * (step.items() + step.radix));
  }
  return size;
}

}  // namespace

Pass::Pass(const PassShape& shape, std::size_t shared_bytes) : shape(shape) {
  BlockShape block = choose_block_shape(shape, shared_bytes);
  steps = std::move(block.steps);
  threads = block.threads;
  resident_blocks = block.resident_blocks;
  steps.front().prefetches = resident_blocks <= 2 && !shape.is_across_lanes();
  const std::size_t value_size = complex_size(shape.precision());
  shared_values =
      lay_out_shared_memory(steps, value_size, share_of_each(shared_bytes, resident_blocks));
  table_values = place_tables(steps);
}

}  // namespace keel
