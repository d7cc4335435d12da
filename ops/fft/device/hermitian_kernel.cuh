// Makes one-sided spectra Hermitian in place, as cuFFT's C2R needs them.
#pragma once

#include "ops/common/complex.cuh"
#include "ops/fft/device/hermitian_params.cuh"

namespace keel {

/// Each edge becomes the mean of itself and its conjugate mirror image.
template <typename Stored, typename Real = Stored>
struct HermitianKernel {
  using Params = HermitianParams;

  KEEL_INLINE static void run(const Params& params) {
    const auto edge = static_cast<unsigned long long>(blockIdx.x) * Params::kThreads + threadIdx.x;
    if (edge >= params.edges) return;
    const unsigned long long line = edge / params.edges_per_row;
    const unsigned long long mirror_line = mirrored(params, line);
    // The thread of the earlier one writes both.
    if (mirror_line < line) return;

    auto* const column = static_cast<Complex<Stored>*>(params.spectra) +
                         edge % params.edges_per_row * (params.bins - 1);
    Complex<Stored>& own = column[line * params.bins];
    if (mirror_line == line) {
      own.im = static_cast<Stored>(Real{0});
      return;
    }
    Complex<Stored>& mirror = column[mirror_line * params.bins];
    const Complex<Real> mean =
        widened<Real>(own) * Real{0.5} + conjugate(widened<Real>(mirror)) * Real{0.5};
    own = {static_cast<Stored>(mean.re), static_cast<Stored>(mean.im)};
    mirror = {static_cast<Stored>(mean.re), static_cast<Stored>(-mean.im)};
  }

 private:
  /// `line` counts the rows of the whole batch.
  KEEL_INLINE static unsigned long long mirrored(const Params& params, unsigned long long line) {
    const unsigned long long row = line % params.rows;
    const unsigned long long plane = line / params.rows % params.planes;
    return line - (plane * params.rows + row) +
           (plane == 0 ? 0 : params.planes - plane) * params.rows +
           (row == 0 ? 0 : params.rows - row);
  }
};

}  // namespace keel
