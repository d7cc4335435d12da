#pragma once

#include <gtest/gtest.h>

#include "ops/fft/block_config.h"
#include "ops/fft/cost_model.h"

namespace keel {

/// Checks that a GPU whose blocks may have `shared_bytes` can run `blocks_per_sm` of these at once.
inline void expect_fits(const BlockConfig& block, std::size_t shared_bytes) {
  SCOPED_TRACE(to_string(block.shape));
  ASSERT_FALSE(block.stages.empty());
  EXPECT_LE(block.shared_bytes(), shared_bytes_per_block(shared_bytes, block.blocks_per_sm));
  EXPECT_LE(block.threads, 1024);
  EXPECT_LE(block.threads * block.blocks_per_sm, 1536);
  if (block.shape.axes() == 1) {
    const BlockConfig general(block.shape, {shared_bytes, Variant::general});
    EXPECT_LE(general.shared_bytes() + sizeof(GeneralLayout), shared_bytes);
  }
  for (const Stage& stage : block.stages) EXPECT_LE(stage.threads(), block.threads);
}

}  // namespace keel
