// Makes a Kernel of two or three passes that a thread-block cluster runs in turn. See
// device/cluster_exchange.cuh.
#pragma once

#include <string>
#include <vector>

#include "ops/fft/block_kernel.h"
#include "ops/fft/device/cluster_params.cuh"
#include "runtime/driver.h"

namespace keel {

/// With the most blocks that a cluster may have on this GPU.
Target target_for(const DeviceProperties& gpu);

/// The FFTs of this length, each of so many complex values, that a block of a cluster takes. It is
/// zero where separate passes are faster, as they are unless every address splits at a power of
/// two.
unsigned cluster_ffts_per_block(std::int64_t length, std::int64_t values, Precision precision);

struct ClusterPass {
  BlockConfig block;
  BlockKernel parts;  ///< Only its constants and its tables are used.
};

/// An operator's part of such a kernel. The entry's `Config` has the types `First`, `Second` and
/// perhaps `Third`, which are the Configs of the passes, and ClusterConstants as its `constants`.
struct ClusterKernelParts {
  std::string name;
  std::string definitions;
  std::string entry;
  ClusterConstants constants;  ///< Without the places of the tables.
  std::vector<ClusterPass> passes;
};

/// What `Kernel::config` holds for it.
struct ClusterKernelConfig {
  std::string entry;
  ClusterConstants cluster;
  std::vector<BlockKernelConfig> passes;
};

/// The result has no grid yet.
Kernel make_cluster_kernel(ClusterKernelParts parts, std::size_t params_size);

std::string source_of(const ClusterConstants& cluster);

}  // namespace keel
