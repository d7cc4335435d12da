#pragma once

#include "tests/support/kernel_emulator.h"

namespace keel::emulator {

/// The HostKernel of a ClusterKernelSpec.
void run_cluster_kernel(const Kernel& kernel, const void* params, unsigned blocks,
                        ThreadOrder order);

}  // namespace keel::emulator
