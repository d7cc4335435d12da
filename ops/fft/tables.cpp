#include "ops/fft/tables.h"

#include <bit>
#include <type_traits>

#include "ops/fft/gain_error.h"

namespace keel {
namespace {

/// A Stockham FFT on the host, by prime radices.
template <typename Wide>
std::vector<Complex<Wide>> host_fft(std::vector<Complex<Wide>> values) {
  const std::size_t length = values.size();
  std::vector<Complex<Wide>> roots(length);
  for (std::size_t k = 0; k < length; ++k) {
    roots[k] = 2 * k <= length ? root_of_unity<Wide>(static_cast<long long>(k), std::ssize(roots))
                               : conjugate(roots[length - k]);
  }
  std::vector<Complex<Wide>> next(length);
  for (std::size_t done = 1, radix = 2; done < length; done *= radix, values.swap(next)) {
    while (length / done % radix != 0) ++radix;
    const std::size_t groups = length / done / radix;
    for (std::size_t group = 0; group < groups; ++group) {
      for (std::size_t bin = 0, k = 0; bin < done * radix; ++bin, k = k + 1 == done ? 0 : k + 1) {
        const Complex<Wide>* const points = &values[group * done + k];
        Complex<Wide> sum = points[0];
        for (std::size_t r = 1, root = 0; r < radix; ++r) {
          root += bin * groups;
          if (root >= length) root -= length;
          sum = sum + points[r * groups * done] * roots[root];
        }
        next[group * done * radix + bin] = sum;
      }
    }
  }
  return values;
}

/// The spectrum of the conjugate chirp, over the `gain` of the FFT and its inverse.
template <typename Real>
void fill_chirp_spectrum(Complex<Real>* spectrum, const Chirp& chirp, double gain) {
  using Wide = std::conditional_t<std::is_same_v<Real, float>, double, long double>;
  std::vector<Complex<Wide>> taps(chirp.points);
  for (unsigned j = 0; j < chirp.points; ++j) taps[j] = chirp.tap<Wide>(j);
  for (const Complex<Wide> bin : host_fft(std::move(taps))) {
    *spectrum++ = {static_cast<Real>(bin.re / gain), static_cast<Real>(bin.im / gain)};
  }
}

/// As ButterflyTwiddles reads them. `quarters` is how far the bins are moved, in quarters of a bin.
template <typename Real>
void fill_twiddles(Complex<Real>* tables, const Stage& stage, int quarters) {
  const auto [start, columns, column_factors] = stage.twiddles;
  const long long whole = 4LL * columns * stage.sub_length * stage.radix;
  const long long step = column_factors == 0 ? 1 : columns;
  Complex<Real>* twiddle = tables + start;
  Complex<Real>* factor = tables + column_factors;
  for (long long power = 1; power < stage.radix; power *= 2) {
    for (long long k = 0; k < 1LL * columns * stage.sub_length; k += step) {
      *twiddle++ = root_of_unity<Real>(power * (4 * k + quarters), whole);
    }
    for (long long column = 0; column_factors != 0 && column < columns; ++column) {
      *factor++ = root_of_unity<Real>(power * 4 * column, whole);
    }
  }
}

/// A weight is one factor for a point's item, and one for its place in the item.
template <typename Real>
void fill_right_angle_weights(Complex<Real>* weights, const Stage& stage) {
  for (unsigned item = 0; item < stage.items(); ++item) {
    *weights++ = root_of_unity<Real>(item, 4LL * stage.points);
  }
  for (unsigned r = 0; r < stage.radix; ++r) *weights++ = root_of_unity<Real>(r, 4LL * stage.radix);
}

}  // namespace

unsigned place_tables(const PassShape& shape, std::vector<Stage>& stages) {
  unsigned size = 0;
  const auto take = [&size](unsigned count) { return (size += count) - count; };
  for (Stage& stage : stages) {
    Twiddles& twiddles = stage.twiddles;
    if (stage.has_pairs()) stage.factors = take(stage.points / 2 + 1);
    if (stage.is_twiddled()) {
      const unsigned powers = std::bit_width(stage.radix - 1);
      const bool is_product =
          shape.earlier.factors_twiddles && stage.sub_length > 1 && twiddles.columns > 1;
      twiddles.start = take(powers * stage.sub_length * (is_product ? 1 : twiddles.columns));
      if (is_product) twiddles.column_factors = take(powers * twiddles.columns);
    }
    if (stage.in.chirp || stage.op == StageOp::bluestein) stage.factors = take(stage.points);
    if (stage.in.right_angle) stage.factors = take(stage.items() + stage.radix);
    if (stage.out.chirp || stage.out.right_angle) stage.factors = stages.front().factors;
  }
  return size;
}

template <typename Real>
void fill_tables(Complex<Real>* tables, const PassShape& shape, const std::vector<Stage>& stages) {
  const Chirp chirp = chirp_for(shape.kind, shape.lengths[0], stages.front().points);
  // In the forward FFT, a right-angle convolution's weights only move each bin by a quarter of a
  // bin, so the twiddles apply them at no cost.
  int quarters = stages.front().in.right_angle ? 1 : 0;
  for (const Stage& stage : stages) {
    if (stage.is_twiddled()) fill_twiddles(tables, stage, quarters);
    if (stage.op == StageOp::spectral) quarters = 0;
    Complex<Real>* const factors = tables + stage.factors;
    for (unsigned k = 0; stage.has_pairs() && 2 * k <= stage.points; ++k) {
      factors[k] = root_of_unity<Real>(k, 2LL * stage.points);
    }
    if (stage.op == StageOp::bluestein) {
      // This table can undo the stages' gain error at no cost.
      fill_chirp_spectrum(factors, chirp, stage.points * (1 + gain_error<Real>(stages)));
    }
    if (stage.in.right_angle) fill_right_angle_weights(factors, stage);
    for (unsigned j = 0; stage.in.chirp && j < chirp.length; ++j) factors[j] = chirp.at<Real>(j);
  }
}

template void fill_tables(Complex<float>*, const PassShape&, const std::vector<Stage>&);
template void fill_tables(Complex<double>*, const PassShape&, const std::vector<Stage>&);

Chirp chirp_for(Kind kind, unsigned length, unsigned points) {
  const auto size_unless = [&](Kind halving) { return kind == halving ? length / 2 + 1 : length; };
  return {length, size_unless(Kind::c2r), size_unless(Kind::r2c), points};
}

}  // namespace keel
