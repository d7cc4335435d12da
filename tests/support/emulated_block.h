// Runs the threads of one block, or of one cluster, on the host, as fibers.
//
// Between two barriers the threads run one after another. Running them in both orders shows any
// barrier that is missing.
#pragma once

#include <functional>

namespace keel::emulator {

enum class ThreadOrder { rising, falling };

/// Stand-ins for CUDA's, under its names.
struct Index {
  unsigned x = 0;
};
inline Index threadIdx;
inline Index blockIdx;

/// Calls `body` once for each value of `threadIdx`, in each block of one cluster. It must not
/// throw. A block runs until it has to wait for another.
void run_cluster(unsigned first_block, unsigned blocks, unsigned threads, ThreadOrder order,
                 const std::function<void()>& body);

/// Returns when all the block's threads have called it or have ended.
void barrier();

void cluster_arrive();
/// Returns when all the cluster's threads have arrived as often as this one.
void cluster_barrier();

}  // namespace keel::emulator
