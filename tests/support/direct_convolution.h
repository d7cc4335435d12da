#pragma once

#include <vector>

#include "ops/conv/planner.h"
#include "tests/support/emulated_transform.h"

namespace keel::emulator {

/// Both operands are dense rows, and the signal's take the filters in turn.
inline std::vector<Exact> summed_directly(const ConvProblem& problem,
                                          const std::vector<Exact>& signal,
                                          const std::vector<Exact>& taps) {
  const std::int64_t filters = std::ssize(taps) / problem.taps;
  std::vector<Exact> results;
  for (std::int64_t row = 0; row < std::ssize(signal) / problem.samples; ++row) {
    for (std::int64_t t = problem.start; t < problem.start + problem.count; ++t) {
      Exact& sum = results.emplace_back();
      for (std::int64_t j = 0; j < problem.taps; ++j) {
        const std::int64_t at = problem.correlates ? t + j : t - j;
        if (at < 0 || at >= problem.samples) continue;
        const Exact tap = taps[row % filters * problem.taps + j];
        sum += signal[row * problem.samples + at] * (problem.correlates ? std::conj(tap) : tap);
      }
    }
  }
  return results;
}

}  // namespace keel::emulator
