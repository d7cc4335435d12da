// What NVRTC compiles, given KEEL_NAME, KEEL_KIND and KEEL_LENGTH.
#pragma once

#include "row_transform.cuh"

constexpr auto kKind = static_cast<keel::Kind>(KEEL_KIND);
constexpr int kThreads = keel::row_geometry(kKind, KEEL_LENGTH).threads_per_block();

// 1024 threads a multiprocessor, at 64 registers each, keep enough loads in flight to fill the bus.
extern "C" __global__ void __launch_bounds__(kThreads, 1024 / kThreads)
    KEEL_NAME(const keel::RowArguments arguments) {
  extern __shared__ keel::Complex shared[];
  keel::transform_rows<kKind, KEEL_LENGTH>(arguments, shared, blockIdx.x, threadIdx.x);
}
