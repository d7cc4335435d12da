// What the kernel that makes spectra Hermitian shares with its planner.
#pragma once

namespace keel {

/// A dense batch of spectra of `planes` x `rows` x `bins` values. A one-sided spectrum holds the
/// mirror image only of a row's edges: its first bin and, at an even length, its last.
struct HermitianParams {
  static constexpr unsigned kThreads = 256;

  void* spectra;
  unsigned long long edges;  ///< In the whole batch. Each has a thread.
  unsigned long long edges_per_row;
  unsigned long long planes, rows, bins;
};

}  // namespace keel
