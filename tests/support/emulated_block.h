// Runs the threads of one block on the host, as fibers.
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

/// Calls `body` once for each value of `threadIdx`. It must not throw. One block runs at a time.
void run_block(unsigned threads, ThreadOrder order, const std::function<void()>& body);

/// Returns when all the block's threads have called it or have ended.
void barrier();

}  // namespace keel::emulator
