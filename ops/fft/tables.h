// The twiddles and other constant factors that a block FFT reads from global memory.
#pragma once

#include <vector>

#include "ops/common/complex.cuh"
#include "ops/fft/device/chirp.cuh"
#include "ops/fft/device/stage.cuh"
#include "ops/fft/pass_shape.h"

namespace keel {

/// Gives each stage the offsets of its tables, and returns the number of values in all of them.
unsigned place_tables(const PassShape& shape, std::vector<Stage>& stages);

/// Writes those values, each rounded once from a higher precision. `Real` is float or double.
template <typename Real>
void fill_tables(Complex<Real>* tables, const PassShape& shape, const std::vector<Stage>& stages);

/// For a transform of this kind and length, by FFTs of `points`.
Chirp chirp_for(Kind kind, unsigned length, unsigned points);

}  // namespace keel
