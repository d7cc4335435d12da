// What a block FFT multiplies its points by, outside the butterflies. The specialized and the
// general kernels both do so here, which keeps their results equal to the last bit.
#pragma once

#include "ops/fft/device/params.cuh"
#include "ops/fft/device/stage.cuh"

namespace keel {

/// The twiddles of one butterfly: number `k` of those of its column.
template <typename Real>
struct ButterflyTwiddles {
  const Complex<Real>* tables;
  Twiddles place;
  unsigned sub_length;
  unsigned k;
  unsigned column;

  /// The twiddle to the power 2^bit. `read` loads a value of the tables.
  template <typename Read>
  KEEL_INLINE Complex<Real> power(unsigned bit, const Read& read) const {
    const bool is_product = place.column_factors != 0;
    const unsigned columns = is_product ? 1 : place.columns;
    const Complex<Real>* const first =
        tables + place.start + k * columns + (is_product ? 0 : column);
    const Complex<Real> value = read(first + bit * sub_length * columns);
    if (!is_product) return value;
    return value * read(tables + place.column_factors + column + bit * place.columns);
  }
};

/// The factors on a point between a functor and a butterfly. `exists` is false for padding, which
/// has no chirp.
template <typename Real>
struct PointFactors {
  using Value = Complex<Real>;

  const RoundedScales<Real>& scales;
  unsigned nyquist_bin;
  unsigned points;
  const Value* chirp;

  KEEL_INLINE Value on_input(const StageIo& io, unsigned point, bool exists, Value value) const {
    return after_sign(io, point, exists, {value.re, value.im * input_sign(io)});
  }

  /// The two parts of `on_input`.
  KEEL_INLINE Real input_sign(const StageIo& io) const {
    return io.format == Format::complex ? scales.input_imag : 1;
  }
  KEEL_INLINE Value after_sign(const StageIo& io, unsigned point, bool exists, Value value) const {
    if (io.onesided) value = 2 * point <= points ? scaled_if_edge(value, point) : Value{};
    return io.chirp && exists ? value * chirp[point] : value;
  }

  /// `RoundedScales::on_output` comes after this.
  KEEL_INLINE Value on_output(const StageIo& io, unsigned point, bool exists, Value value) const {
    if (io.chirp && exists) value = conjugate(value) * chirp[point];
    return io.onesided ? scaled_if_edge(value, point) : value;
  }

 private:
  KEEL_INLINE Value scaled_if_edge(Value value, unsigned bin) const {
    return bin == 0 || bin == nyquist_bin ? scales.on_edge_bin(value) : value;
  }
};

}  // namespace keel
