// Runs Keel's kernels on the host. Include it before any of them.
//
// Each CUDA thread is a real thread, and each barrier a real barrier, so AddressSanitizer finds a
// kernel's stray accesses and ThreadSanitizer its missing barriers.
#pragma once

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <numbers>
#include <thread>
#include <vector>

namespace keel::emulator {

class Barrier {
 public:
  explicit Barrier(unsigned count) : count_(count) {}

  void wait() {
    std::unique_lock lock(mutex_);
    const unsigned round = arrived_++ / count_;
    if (arrived_ % count_ == 0) everyone_here_.notify_all();
    everyone_here_.wait(lock, [&] { return arrived_ / count_ > round; });
  }

 private:
  const unsigned count_;
  unsigned arrived_ = 0;
  std::mutex mutex_;
  std::condition_variable everyone_here_;
};

inline thread_local Barrier* block_barrier = nullptr;
inline thread_local Barrier* warp_barrier = nullptr;

/// Calls `kernel(thread)` for all the threads of one block at once.
template <typename Kernel>
void run_block(unsigned threads, const Kernel& kernel) {
  constexpr unsigned kWarp = 32;
  Barrier block(threads);
  std::deque<Barrier> warps;
  for (unsigned first = 0; first < threads; first += kWarp) {
    warps.emplace_back(std::min(kWarp, threads - first));
  }
  std::vector<std::thread> running;
  running.reserve(threads);
  for (unsigned thread = 0; thread < threads; ++thread) {
    running.emplace_back([&, thread] {
      block_barrier = &block;
      warp_barrier = &warps[thread / kWarp];
      kernel(thread);
    });
  }
  for (std::thread& thread : running) thread.join();
}

}  // namespace keel::emulator

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): these are CUDA's names.
#define __device__

namespace keel {

inline void __syncthreads() { emulator::block_barrier->wait(); }
inline void __syncwarp() { emulator::warp_barrier->wait(); }

inline void sincospif(float half_turns, float* sine, float* cosine) {
  *sine = static_cast<float>(std::sin(std::numbers::pi * half_turns));
  *cosine = static_cast<float>(std::cos(std::numbers::pi * half_turns));
}

}  // namespace keel
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
