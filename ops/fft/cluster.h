// Plans two passes as one kernel of thread-block clusters. See device/cluster.cuh.
#pragma once

#include <optional>
#include <string>

#include "ops/fft/cluster_kernel.h"
#include "ops/fft/schedule.h"

namespace keel {

/// The bytes of each line or plane of the input, if they follow each other without gaps, or zero.
unsigned dense_input_bytes(const Problem& problem, int axes);

/// Appends the two passes over the first two dimensions of `planes`, if a cluster can take them.
bool schedule_cluster_of_planes(const Problem& planes, Place input, Place output, Target target,
                                Schedule& schedule);

/// Identifies the kernel. See KernelSpec.
struct ClusterKernelSpec {
  using Params = ClusterParams;

  std::string name() const;
  Kernel build(Target target) const;
  bool operator==(const ClusterKernelSpec&) const = default;

  ClusterConstants cluster;  ///< Without the place of the tables.
  std::array<PassShape, 2> shapes;
  std::array<FourStepConstants, 2> passes;
};

/// `first` has `cluster`. `scales` are those of the two passes together.
void add_cluster_launch(Program& program, const Pass& first, const Pass& second,
                        const Scales& scales);

}  // namespace keel
