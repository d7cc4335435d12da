// Rounding the roots of unity scales an FFT's whole result, by about 5e-8 in float32. Unlike other
// rounding errors, that adds up linearly over a chain of transforms.
#pragma once

#include <vector>

#include "ops/fft/device/stage.cuh"

namespace keel {

/// The mean factor by which the stages' results are too large, less 1. It follows the arithmetic of
/// device/butterfly.cuh.
template <typename Real>
double gain_error(const std::vector<Stage>& stages);

}  // namespace keel
