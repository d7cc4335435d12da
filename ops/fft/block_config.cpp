#include "ops/fft/block_config.h"

#include "ops/fft/cost_model.h"
#include "ops/fft/general_block.h"
#include "ops/fft/shared_layout.h"
#include "ops/fft/stages.h"
#include "ops/fft/tables.h"
#include "runtime/units.h"

namespace keel {
namespace {

/// It keeps the memory busy while an SM's blocks compute.
bool should_prefetch(const PassShape& shape, const Stage& first, unsigned blocks_per_sm) {
  if (!shape.fusion.prefetches) return false;
  if (shape.fusion.in_loop) return !shape.is_batch_innermost() && blocks_per_sm <= 4;
  const std::size_t run = std::size_t{first.ffts_per_block} * complex_size(shape.precision());
  if (!shape.is_batch_innermost())
    return !shape.earlier.factors_twiddles && run * shape.values_per_fft() >= 4_KiB;
  // Each point of such FFTs takes a prefetch of its own, which pays only where loads are exposed.
  return first.mapping == ThreadMapping::ffts && shape.axes() == 1 && run >= 2 * kSectorBytes &&
         (blocks_per_sm == 1 || shape.fusion.reads_operands);
}

/// Streaming evicts the twiddles from L1, and the wait at a barrier can hide their load from L2.
/// Along a plane's second axis that is slower, and the larger fused kernels and a cluster's would
/// spill.
bool should_preload_twiddles(const PassShape& shape, const Stage& stage) {
  return shape.fusion.ffts_per_block == 0 && stage.is_twiddled() && stage.syncs_before_read() &&
         stage.axis == 0 && !shape.fusion.spectral && !shape.fusion.in_loop;
}

}  // namespace

BlockConfig::BlockConfig(const PassShape& shape, Target target) : shape(shape) {
  if (target.variant == Variant::general) {
    design_general(target.shared_bytes);
  } else {
    design_specialized(target.shared_bytes);
  }
}

void BlockConfig::design_specialized(std::size_t shared_bytes) {
  BlockShape block = choose_block_shape(shape, shared_bytes);
  stages = std::move(block.stages);
  threads = block.threads;
  blocks_per_sm = block.blocks_per_sm;
  stages.front().prefetches = should_prefetch(shape, stages.front(), blocks_per_sm);
  for (Stage& stage : stages) stage.preloads_twiddles = should_preload_twiddles(shape, stage);
  const std::size_t room =
      shared_bytes_per_block(shared_bytes, blocks_per_sm) - shape.reserved_bytes();
  shared_values =
      static_cast<unsigned>(lay_out_shared_memory(stages, complex_size(shape.precision()), room));
  table_values = place_tables(shape, stages);
}

void BlockConfig::design_general(std::size_t shared_bytes) {
  PassShape given = shape;
  unsigned ffts = 0;
  if (shape.radices[0] == Radices{}) {
    // An operator may also act on the number of FFTs in a block.
    const BlockShape specialized = choose_block_shape(shape, shared_bytes);
    given.radices[0] = radices_of(specialized.stages, 0);
    ffts = specialized.stages.front().ffts_per_block;
  } else {
    ffts = general_ffts_per_block(shape, shared_bytes);
  }
  stages = essential_stages(given, 0);
  table_values = place_tables(shape, stages);
  GeneralBlock block = lay_out_general_block(given, stages, ffts);
  // Short lines have more padding here than in a specialized kernel.
  const std::size_t room = shared_bytes - sizeof(GeneralLayout) - shape.reserved_bytes();
  const unsigned multiple = shape.fft_multiple();
  while (std::size_t{block.shared_values} * complex_size(shape.precision()) > room &&
         ffts > multiple) {
    ffts -= multiple;
    block = lay_out_general_block(given, stages, ffts);
  }
  general = block.layout;
  threads = block.layout.threads;
  blocks_per_sm = kMaxGeneralThreads / threads;
  shared_values = block.shared_values;
}

}  // namespace keel
