#include "ops/fft/tables.h"

#include <bit>

#include "ops/fft/gain_error.h"

namespace keel {
namespace {

using Exact = Complex<long double>;

/// The FFT of every `stride`th value from `values` on. `roots` are those of the whole length.
std::vector<Exact> reference_fft(const Exact* values, std::size_t stride,
                                 const std::vector<Exact>& roots) {
  const std::size_t length = roots.size() / stride;
  if (length == 1) return {*values};
  std::size_t radix = 2;
  while (length % radix != 0) ++radix;
  std::vector<Exact> bins(length);
  for (std::size_t r = 0; r < radix; ++r) {
    const std::vector<Exact> part = reference_fft(values + r * stride, stride * radix, roots);
    for (std::size_t k = 0; k < length; ++k) {
      bins[k] = bins[k] + part[k % part.size()] * roots[r * k % length * stride];
    }
  }
  return bins;
}

template <typename Real>
Complex<Real> chirp(long long j, long long length) {
  return root_of_unity<Real>(j * j % (2 * length), 2 * length);
}

/// The spectrum of the conjugate chirp, over the `gain` of the FFT and its inverse. The chirp goes
/// forward as far as the output, and wraps around backward as far as the input.
template <typename Real>
void fill_chirp_spectrum(Complex<Real>* spectrum, unsigned points, double gain, Kind kind,
                         int length) {
  const int inputs = kind == Kind::c2r ? length / 2 + 1 : length;
  const int outputs = kind == Kind::r2c ? length / 2 + 1 : length;
  std::vector<Exact> roots(points);
  for (unsigned k = 0; k < points; ++k) roots[k] = root_of_unity<long double>(k, points);
  std::vector<Exact> taps(points);
  for (int j = 1 - inputs; j < outputs; ++j) {
    taps[(points + j) % points] = conjugate(chirp<long double>(j, length));
  }
  for (const Exact bin : reference_fft(taps.data(), 1, roots)) {
    *spectrum++ = {static_cast<Real>(bin.re / gain), static_cast<Real>(bin.im / gain)};
  }
}

/// `quarters` is how far the bins are moved, in quarters of a bin.
template <typename Real>
void fill_twiddles(Complex<Real>* twiddles, const Stage& stage, int quarters) {
  if (stage.is_pairwise()) {
    for (unsigned k = 0; k < stage.items(); ++k)
      twiddles[k] = root_of_unity<Real>(k, 2LL * stage.points);
  } else if (stage.sub_length > 1) {
    for (long long power = 1; power < stage.radix; power *= 2) {
      for (unsigned k = 0; k < stage.sub_length; ++k) {
        *twiddles++ =
            root_of_unity<Real>(power * (4 * k + quarters), 4LL * stage.sub_length * stage.radix);
      }
    }
  }
}

bool has_four_step_twiddles(const Stage& stage) {
  return stage.in.four_step_twiddles || stage.out.four_step_twiddles;
}

/// Point k of a column needs the root to the power k * column. That is one factor for its item and
/// one for its place in the item.
template <typename Real>
void fill_four_step_twiddles(Complex<Real>* twiddles, const Stage& stage, const PassShape& shape) {
  const long long whole = 1LL * shape.lengths[0] * shape.four_step.other_length;
  for (long long column = 0; column < stage.four_step_columns; ++column) {
    for (unsigned item = 0; item < stage.items(); ++item) {
      *twiddles++ = root_of_unity<Real>(column * item, whole);
    }
    for (unsigned r = 0; r < stage.radix; ++r) {
      *twiddles++ = root_of_unity<Real>(column * r * stage.items(), whole);
    }
  }
}

}  // namespace

unsigned place_tables(std::vector<Stage>& stages) {
  unsigned size = 0;
  const auto take = [&size](unsigned count) { return (size += count) - count; };
  for (Stage& stage : stages) {
    if (stage.is_pairwise()) stage.twiddles = take(stage.items());
    if (stage.sub_length > 1) {
      stage.twiddles = take(stage.sub_length * std::bit_width(stage.radix - 1));
    }
    if (stage.in.chirp || stage.op == StageOp::bluestein) stage.factors = take(stage.points);
    if (stage.out.chirp) stage.factors = stages.front().factors;
    if (has_four_step_twiddles(stage)) {
      stage.factors = take(stage.four_step_columns * (stage.items() + stage.radix));
    }
    if (stage.out.right_angle) stage.factors = take(stage.items());
  }
  return size;
}

template <typename Real>
void fill_tables(Complex<Real>* tables, const PassShape& shape, const std::vector<Stage>& stages) {
  const int length = shape.lengths[0];
  // In the forward FFT, a right-angle convolution's weights only move each bin by a quarter of a
  // bin, so the twiddles apply them at no cost.
  int quarters = stages.front().in.right_angle ? 1 : 0;
  for (const Stage& stage : stages) {
    fill_twiddles(tables + stage.twiddles, stage, quarters);
    if (stage.op == StageOp::spectral) quarters = 0;
    Complex<Real>* const factors = tables + stage.factors;
    if (stage.op == StageOp::bluestein) {
      // This table can undo the stages' gain error at no cost.
      const double gain = stage.points * (1 + gain_error<Real>(stages));
      fill_chirp_spectrum(factors, stage.points, gain, shape.kind, length);
    }
    if (has_four_step_twiddles(stage)) fill_four_step_twiddles(factors, stage, shape);
    for (unsigned item = 0; stage.out.right_angle && item < stage.items(); ++item) {
      factors[item] = root_of_unity<Real>(item, 4LL * stage.points);
    }
    for (int j = 0; stage.in.chirp && j < length; ++j) factors[j] = chirp<Real>(j, length);
  }
}

template void fill_tables(Complex<float>*, const PassShape&, const std::vector<Stage>&);
template void fill_tables(Complex<double>*, const PassShape&, const std::vector<Stage>&);

}  // namespace keel
