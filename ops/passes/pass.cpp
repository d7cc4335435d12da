#include "ops/passes/pass.h"

#include <bit>

#include "ops/passes/block_shape.h"
#include "ops/passes/shared_layout.h"
#include "ops/passes/tables.h"

namespace keel {
namespace {

/// Gives each step the start of its tables, and returns the size of all.
std::size_t place_tables(std::vector<Step>& steps) {
  unsigned size = 0;
  const auto take = [&size](unsigned count) { return (size += count) - count; };
  for (Step& step : steps) {
    if (step.is_pairwise()) step.roots = take(step.items());
    if (step.done > 1) step.roots = take(step.done * std::bit_width(step.radix - 1));
    if (step.from.chirped || has_chirp_filter(step)) step.factors = take(step.points);
    if (step.to.chirped) step.factors = steps.front().factors;
    if (step.is_twisted()) step.factors = take(step.row_lanes * (step.items() + step.radix));
    if (step.to.folded) step.factors = take(step.items());
  }
  const unsigned phases = take(phase_count(steps.front().fusion));
  for (Step& step : steps) step.fusion.phases = phases;
  return size;
}

/// Only where a multiprocessor has too few blocks to keep the memory busy while some compute.
bool should_prefetch(const PassShape& shape, unsigned resident_blocks) {
  if (shape.is_across_lanes()) return false;
  if (adds_frames(shape.role)) return resident_blocks <= 4;
  return resident_blocks <= 2 && !cuts_rows(shape.role);
}

/// The step that adds the frames which `last` gives, on the same threads.
Step overlap_after(Step last, std::size_t carry) {
  last.work = Work::overlap;
  last.from = last.to;
  last.to = {.place = Place::real};
  last.gives_frames = false;
  last.fusion.carry = static_cast<unsigned>(carry);
  return last;
}

}  // namespace

Pass::Pass(const PassShape& shape, std::size_t shared_bytes) : shape(shape) {
  BlockShape block = choose_block_shape(shape, shared_bytes);
  steps = std::move(block.steps);
  threads = block.threads;
  resident_blocks = block.resident_blocks;
  steps.front().prefetches = should_prefetch(shape, resident_blocks);
  const std::size_t value_size = complex_size(shape.precision());
  shared_values = lay_out_shared_memory(
      steps, value_size, share_of_each(shared_bytes, resident_blocks) - shape.carried_bytes());
  table_values = place_tables(steps);
  if (adds_frames(shape.role)) steps.push_back(overlap_after(steps.back(), shared_values));
  shared_values += shape.carried_values();
}

}  // namespace keel
