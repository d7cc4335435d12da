// What the kernel that makes spectra Hermitian shares with its planner.
#pragma once

#include "ops/common/divisor.cuh"

namespace keel {

/// A dense batch of spectra of `planes` x `rows` x `bins` values. A one-sided spectrum holds the
/// mirror image only of a row's edges: its first bin and, at an even length, its last.
struct HermitianParams {
  static constexpr unsigned kThreads = 256;
  static constexpr unsigned kValuesPerThread = 4;  ///< In a copy. In place, a thread has one edge.
  static constexpr unsigned kValuesPerBlock = kThreads * kValuesPerThread;

  const void* source;  ///< Null to work in place.
  void* spectra;
  unsigned count;  ///< Of values in a copy, and of edges in place.
  unsigned blocks;
  Divisor edges_per_row, planes, rows, bins;
};

}  // namespace keel
