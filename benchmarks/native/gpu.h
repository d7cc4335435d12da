// What the benchmarks' entry points share. They use device 0, after PyTorch has started CUDA.
#pragma once

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAStream.h>

#include <chrono>
#include <cstdint>
#include <functional>

/// An entry point returns null, or the text of its error, which lasts until the next call.
#define BENCH_ENTRY extern "C" __attribute__((visibility("default"))) const char*

namespace bench {

using Clock = std::chrono::steady_clock;

/// Runs the body of an entry point.
const char* error_of(const std::function<void()>& body);

/// Stream 0 is the default stream, and 1 to 32 are those of PyTorch's pool.
c10::cuda::CUDAStream stream(int64_t index);

/// The driver's figure.
int64_t free_bytes();

inline c10::DataPtr allocate(int64_t bytes) {
  return c10::cuda::CUDACachingAllocator::get()->allocate(static_cast<size_t>(bytes));
}

inline int64_t nanoseconds(Clock::duration time) { return std::chrono::nanoseconds(time).count(); }

}  // namespace bench
