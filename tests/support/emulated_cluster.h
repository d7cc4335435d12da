#pragma once

#include "tests/support/kernel_emulator.h"

namespace keel::emulator {

/// The HostKernel of what `make_cluster_kernel` makes.
void run_cluster_kernel(const Kernel& kernel, const void* params, unsigned blocks,
                        ThreadOrder order);

}  // namespace keel::emulator
