#pragma once

#include <vector>

#include "ops/kernels/complex.cuh"
#include "ops/passes/pass.h"

namespace keel {

/// The roots of unity and other factors that a pass reads, each rounded once from more precision.
/// `Real` is float or double.
template <typename Real>
std::vector<Complex<Real>> make_tables(const Pass& pass);

}  // namespace keel
