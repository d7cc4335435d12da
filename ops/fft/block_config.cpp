#include "ops/fft/block_config.h"

#include "ops/fft/cost_model.h"
#include "ops/fft/shared_layout.h"
#include "ops/fft/tables.h"

namespace keel {
namespace {

/// Only where an SM has too few blocks to keep the memory busy while some of them compute.
bool should_prefetch(const PassShape& shape, unsigned blocks_per_sm) {
  if (!shape.fusion.prefetches || shape.is_batch_innermost()) return false;
  return blocks_per_sm <= (shape.fusion.in_loop ? 4 : 2);
}

/// Streaming evicts the twiddles from L1, and the wait at a barrier can hide their load from L2.
/// Along a plane's second axis that is slower, and the larger fused kernels would spill.
bool should_preload_twiddles(const PassShape& shape, const Stage& stage) {
  return stage.sub_length > 1 && stage.axis == 0 && !shape.fusion.spectral && !shape.fusion.in_loop;
}

}  // namespace

BlockConfig::BlockConfig(const PassShape& shape, std::size_t shared_bytes) : shape(shape) {
  BlockShape block = choose_block_shape(shape, shared_bytes);
  stages = std::move(block.stages);
  threads = block.threads;
  blocks_per_sm = block.blocks_per_sm;
  stages.front().prefetches = should_prefetch(shape, blocks_per_sm);
  for (Stage& stage : stages) stage.preloads_twiddles = should_preload_twiddles(shape, stage);
  const std::size_t room =
      shared_bytes_per_block(shared_bytes, blocks_per_sm) - shape.reserved_bytes();
  shared_values =
      static_cast<unsigned>(lay_out_shared_memory(stages, complex_size(shape.precision()), room));
  table_values = place_tables(stages);
}

}  // namespace keel
