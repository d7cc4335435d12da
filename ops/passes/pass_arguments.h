// What a launch means for each of its passes.
#pragma once

#include <cstddef>

#include "ops/passes/pass.h"
#include "ops/plan.h"

namespace keel {

Addressing addressing_of(const Launch& launch, std::size_t pass);

/// `Real` is float or double.
template <typename Real>
Gains<Real> gains_of(const Launch& launch, std::size_t pass);

/// Returns the blocks to launch, on a GPU that runs `running_blocks` at once. Where frames are
/// added it also sets the runs, which change no bit of the result.
unsigned share_among_blocks(Addressing& addressing, const Pass& pass, unsigned running_blocks);

}  // namespace keel
