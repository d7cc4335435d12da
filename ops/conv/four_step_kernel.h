// The kernels for a segment that no block holds. See four_step.cuh and cluster.cuh.
#pragma once

#include <string>

#include "ops/conv/params.cuh"
#include "ops/fft/block_kernel.h"

namespace keel {

/// Such a segment, as a matrix.
struct LongSegment {
  /// Whether it has kernels on a GPU whose blocks may have this much shared memory.
  bool fits(std::size_t shared_bytes) const;
  /// Those of a cluster that holds it, or zero if the target has none that can.
  unsigned cluster_blocks(Target target) const;

  /// With a cluster's blocks, the pass takes its share of the matrix from their shared memory.
  PassShape shape_of(ConvPass pass, std::size_t shared_bytes, unsigned cluster_blocks = 0) const;
  bool operator==(const LongSegment&) const = default;

  bool is_complex;
  int points;  ///< A power of two.
  Precision input;
  Precision output;
};

/// Identifies the kernel of one pass. See KernelSpec.
struct FourStepConvSpec {
  using Params = ConvParams;
  static constexpr bool kHasGeneralVariant = true;

  std::string name() const;
  Kernel build(Target target) const;
  bool operator==(const FourStepConvSpec&) const = default;

  LongSegment segment;
  ConvPass pass;
};

/// The same for all three in a cluster.
struct ClusterConvSpec {
  using Params = ConvParams;

  std::string name() const;
  Kernel build(Target target) const;
  bool operator==(const ClusterConvSpec&) const = default;

  LongSegment segment;
  unsigned blocks;
};

/// What `Config::constants` returns in any convolution's kernel.
KernelConstants kernel_constants(const ConvConstants& constants);

}  // namespace keel
