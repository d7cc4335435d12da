#pragma once

#include <vector>

#include "ops/kernels/complex.cuh"
#include "ops/passes/pass.h"

namespace keel {

/// Whether the step's filter is Bluestein's, and so among the tables.
constexpr bool has_chirp_filter(const Step& step) {
  return step.work == Work::convolve && !step.has_filter();
}

/// The size of a cosine transform's table.
constexpr unsigned phase_count(const Fusion& fusion) {
  if (fusion.role == Role::cosine_4) return 2 * fusion.length;
  return fusion.role == Role::cosine_2 || fusion.role == Role::cosine_3 ? fusion.length / 2 + 1 : 0;
}

/// The roots of unity and other factors that a pass reads, each rounded once from more precision.
/// `Real` is float or double.
template <typename Real>
std::vector<Complex<Real>> make_tables(const Pass& pass);

}  // namespace keel
