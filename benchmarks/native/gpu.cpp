#include "benchmarks/native/gpu.h"

#include <c10/cuda/CUDAException.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <string>
#include <vector>

namespace bench {
namespace {

constexpr int kPoolStreams = 32;
constexpr int64_t kDriverPage = int64_t{2} << 20;

std::vector<c10::cuda::CUDAStream> make_streams() {
  std::vector streams{c10::cuda::getDefaultCUDAStream(0)};
  for (int index = 0; index < kPoolStreams; ++index) {
    streams.push_back(c10::cuda::getStreamFromPool(/*isHighPriority=*/false, 0));
  }
  return streams;
}

}  // namespace

const char* error_of(const std::function<void()>& body) {
  static std::string text;
  try {
    body();
    return nullptr;
  } catch (const c10::Error& error) {
    text = error.what_without_backtrace();
  } catch (const std::exception& error) {
    text = error.what();
  }
  return text.c_str();
}

c10::cuda::CUDAStream stream(int64_t index) {
  static const auto streams = make_streams();
  return streams.at(index);
}

int64_t free_bytes() {
  size_t free = 0;
  size_t total = 0;
  C10_CUDA_CHECK(cudaMemGetInfo(&free, &total));
  return static_cast<int64_t>(free);
}

/// Makes the context and the streams, so that their memory is not charged to the allocator.
BENCH_ENTRY bench_start() {
  return error_of([] {
    C10_CUDA_CHECK(cudaSetDevice(0));
    for (int index = 0; index <= kPoolStreams; ++index) stream(index).synchronize();
  });
}

/// Takes ballast from cudaMalloc until at most `room` bytes are free, and keeps it until exit.
BENCH_ENTRY bench_leave_free(int64_t room) {
  return error_of([&] {
    TORCH_CHECK(free_bytes() >= room, "Out of memory: the GPU has less than ", room, " bytes free");
    for (int64_t excess = free_bytes() - room; excess > 0; excess = free_bytes() - room) {
      // The last pages go one by one, since the driver also takes some for its page tables.
      const int64_t pages = std::max<int64_t>(excess / kDriverPage - 8, 1);
      void* ballast = nullptr;
      C10_CUDA_CHECK(cudaMalloc(&ballast, pages * kDriverPage));
    }
  });
}

}  // namespace bench
