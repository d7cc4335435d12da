// Replays a trace through the installed allocator, with no kernels.
#include <c10/cuda/CUDAException.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <span>
#include <vector>

#include "benchmarks/native/gpu.h"

namespace bench {
namespace {

/// As torch_keel packs it. Blocks are numbered from 0, and a size of 0 frees the block.
struct Event {
  int64_t block;
  int64_t bytes;
  int64_t stream;
  int64_t pool;  ///< Not heeded.
};

/// Taking memory from the driver and mapping it lasts several times as long as this.
constexpr std::chrono::microseconds kMayHaveGrown{10};
/// For an allocator that grows in a free, or on a thread of its own.
constexpr int64_t kAllocationsBetweenReadings = 128;

template <typename Allocate>
void replay(std::span<const Event> events, std::vector<c10::DataPtr>& blocks, Allocate allocate) {
  int64_t current = -1;
  for (const Event& event : events) {
    if (event.bytes == 0) {
      blocks[event.block].clear();
      continue;
    }
    if (event.stream != current) {
      current = event.stream;
      c10::cuda::setCurrentCUDAStream(stream(current));
    }
    blocks[event.block] = allocate(event.bytes);
  }
  C10_CUDA_CHECK(cudaDeviceSynchronize());
}

}  // namespace

/// Gives the wall time, and the driver's free figure at the end, before the last blocks go.
BENCH_ENTRY bench_time_replay(const Event* events, int64_t count, int64_t block_count,
                              int64_t* time, int64_t* free_at_end) {
  return error_of([&] {
    std::vector<c10::DataPtr> blocks(block_count);
    const auto began = Clock::now();
    replay({events, events + count}, blocks, allocate);
    *time = nanoseconds(Clock::now() - began);
    *free_at_end = free_bytes();
  });
}

/// Gives the least that the driver's free figure falls to.
BENCH_ENTRY bench_watch_replay(const Event* events, int64_t count, int64_t block_count,
                               int64_t* min_free) {
  return error_of([&] {
    std::vector<c10::DataPtr> blocks(block_count);
    int64_t lowest = free_bytes();
    int64_t allocations = 0;
    replay({events, events + count}, blocks, [&](int64_t bytes) {
      const auto began = Clock::now();
      auto block = allocate(bytes);
      const bool slow = Clock::now() - began > kMayHaveGrown;
      if (++allocations % kAllocationsBetweenReadings == 0 || slow) {
        lowest = std::min(lowest, free_bytes());
      }
      return block;
    });
    *min_free = std::min(lowest, free_bytes());
  });
}

}  // namespace bench
