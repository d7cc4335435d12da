#pragma once

#include <array>
#include <memory>

#include "ops/fft/planner.h"

namespace keel {

/// Remembers what `plan_fft` has lately returned, since planning takes longer than a small call's
/// launch. It is for one thread. Programs hold nothing on a device, so this is no plan cache.
class RecentPrograms {
 public:
  std::shared_ptr<const Planned<Program>> plan(const Problem& problem, const FftScaling& scaling,
                                               const DeviceProperties& gpu);

 private:
  struct Entry {
    Problem problem;
    FftScaling scaling;
    int architecture = 0;
    std::size_t shared_bytes = 0;
    std::shared_ptr<const Planned<Program>> program;
  };

  std::array<Entry, 251> entries_;  ///< By a hash of the problem.
};

}  // namespace keel
