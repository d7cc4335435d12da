// Makes one-sided spectra Hermitian, in place or as it copies them, as cuFFT's C2R needs them.
#pragma once

#include "ops/common/complex.cuh"
#include "ops/fft/device/hermitian_params.cuh"

namespace keel {

/// Each edge becomes the mean of itself and its conjugate mirror image.
template <typename Stored, typename Real = Stored>
struct HermitianKernel {
  using Params = HermitianParams;
  using Value = Complex<Stored>;

  KEEL_INLINE static void run(const Params& params) {
    params.source == nullptr ? fix_in_place(params) : copy(params);
  }

 private:
  KEEL_INLINE static void fix_in_place(const Params& params) {
    const unsigned edge = blockIdx.x * Params::kThreads + threadIdx.x;
    if (edge >= params.count) return;
    const unsigned line = edge / params.edges_per_row;
    const unsigned mirror_line = mirrored(params, line);
    // The thread of the earlier one writes both.
    if (mirror_line < line) return;

    const unsigned bins = params.bins.value();
    const unsigned bin = edge % params.edges_per_row * (bins - 1);
    const unsigned own = line * bins + bin;
    const unsigned mirror = mirror_line * bins + bin;
    auto* const spectra = static_cast<Value*>(params.spectra);
    const Value own_value = spectra[own];
    const Value mirror_value = spectra[mirror];
    spectra[own] = symmetric(own_value, mirror_value, own == mirror);
    spectra[mirror] = symmetric(mirror_value, own_value, own == mirror);
  }

  KEEL_INLINE static void copy(const Params& params) {
    const auto* const source = static_cast<const Value*>(params.source);
    const unsigned first = blockIdx.x * Params::kValuesPerBlock + threadIdx.x;
    Value values[Params::kValuesPerThread];
    KEEL_UNROLL
    for (unsigned i = 0; i < Params::kValuesPerThread; ++i) {
      const unsigned own = first + i * Params::kThreads;
      if (own < params.count) values[i] = source[own];
    }
    KEEL_UNROLL
    for (unsigned i = 0; i < Params::kValuesPerThread; ++i) {
      const unsigned own = first + i * Params::kThreads;
      if (own >= params.count) return;
      const unsigned bins = params.bins.value();
      const unsigned line = own / params.bins;
      const unsigned bin = own - line * bins;
      if (bin == 0 || bin == (params.edges_per_row.value() - 1) * (bins - 1)) {
        const unsigned mirror = mirrored(params, line) * bins + bin;
        values[i] = symmetric(values[i], source[mirror], own == mirror);
      }
      static_cast<Value*>(params.spectra)[own] = values[i];
    }
  }

  /// A bin that is its own image loses its imaginary part, even if that is not finite.
  KEEL_INLINE static Value symmetric(Value own, Value mirror, bool is_own_image) {
    if (is_own_image) return {own.re, static_cast<Stored>(Real{0})};
    const Complex<Real> mean =
        widened<Real>(own) * Real{0.5} + conjugate(widened<Real>(mirror)) * Real{0.5};
    return {static_cast<Stored>(mean.re), static_cast<Stored>(mean.im)};
  }

  /// `line` counts the rows of the whole batch.
  KEEL_INLINE static unsigned mirrored(const Params& params, unsigned line) {
    const unsigned rows = params.rows.value();
    const unsigned row = line % params.rows;
    const unsigned plane = line / params.rows % params.planes;
    return line - (plane * rows + row) + (plane == 0 ? 0 : params.planes.value() - plane) * rows +
           (row == 0 ? 0 : rows - row);
  }
};

}  // namespace keel
