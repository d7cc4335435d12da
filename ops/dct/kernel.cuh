// The discrete cosine transforms of n values, as a permutation and phase factors around an FFT.
//
// Type 1 is the real FFT of the even extension. Types 2 and 3 use Makhoul's algorithm: the even
// values and then the odd ones in reverse go through a real FFT of length n. Type 4 takes the same
// order, with the odd values negated, through a complex FFT.
#pragma once

#include "ops/dct/params.cuh"
#include "ops/fft/device/block_fft.cuh"
#include "ops/fft/device/strided.cuh"

namespace keel {

/// Presents a line of a DCT's real input or output as the points of the FFT inside it. `Reals`
/// reads or writes those real values by their index.
template <typename Config, typename Reals>
struct DctLine {
  using Real = typename Config::Real;

  const Reals& reals;
  const Complex<Real>* phases;
  Real edge_scale;

  KEEL_INLINE Complex<Real> read(unsigned point) const {
    KEEL_CONSTEXPR DctConstants dct = Config::constants();
    if (dct.type == 3) {
      if (2 * point > dct.fft_length) return {};
      const Complex<Real> bin{get(point), -get(dct.fft_length - point)};
      return bin * conjugate(phase(point));
    }
    if (dct.packed) return {get(index_of(2 * point)), get(index_of(2 * point + 1))};
    if (point >= dct.fft_length) return {};
    const Real value = get(index_of(point));
    return dct.type == 4 ? phase(point) * value : Complex<Real>{value, 0};
  }

  KEEL_INLINE void write(unsigned point, Complex<Real> value) const {
    KEEL_CONSTEXPR DctConstants dct = Config::constants();
    if (dct.type == 3 && dct.packed) {
      set(index_of(2 * point), value.re);
      set(index_of(2 * point + 1), value.im);
    } else if (dct.type == 3) {
      if (point < dct.fft_length) set(index_of(point), value.re);
    } else if (dct.type == 4) {
      if (point < dct.fft_length) set(point, (value * phase(dct.fft_length + point)).re);
    } else if (dct.type == 1) {
      set(point, value.re);
    } else if (2 * point <= dct.fft_length) {
      const Complex<Real> rotated = value * phase(point);
      set(point, rotated.re);
      if (2 * point < dct.fft_length) set(dct.fft_length - point, -rotated.im);
    }
  }

 private:
  KEEL_INLINE Complex<Real> phase(unsigned index) const { return load_read_only(phases + index); }

  /// The index of the value that is the FFT's sample number `sample`.
  KEEL_INLINE static unsigned index_of(unsigned sample) {
    KEEL_CONSTEXPR DctConstants dct = Config::constants();
    const unsigned n = dct.fft_length;
    if (dct.type == 1) return 2 * sample <= n ? sample : n - sample;
    return 2 * sample < n ? 2 * sample : 2 * (n - sample) - 1;
  }

  KEEL_INLINE Real weighted(unsigned index, Real value) const {
    KEEL_CONSTEXPR DctConstants dct = Config::constants();
    const bool is_edge = index == 0 || (dct.type == 1 && 2 * index == dct.fft_length);
    return is_edge ? value * edge_scale : value;
  }
  KEEL_INLINE Real get(unsigned index) const { return weighted(index, reals.read(index).re); }
  KEEL_INLINE void set(unsigned index, Real value) const {
    reals.write(index, {weighted(index, value), 0});
  }
};

/// `Source` is a load whose points are single real values.
template <typename Config, typename Source = StridedLoad<Config, /*AsReals=*/true>>
struct DctLoad {
  using Real = typename Config::Real;

  const DctParams& params;
  const Complex<Real>* phases;

  template <typename Body>
  KEEL_INLINE void with_line(Position at, const Body& body) const {
    Source{params.fft}.with_line(at, [&]<typename Reals>(const Reals& reals) KEEL_LAMBDA {
      body(DctLine<Config, Reals>{reals, phases, params.input_edge.as<Real>()});
    });
  }

  KEEL_INLINE void prefetch(unsigned thread) const { Source{params.fft}.prefetch(thread); }
};

/// `Sink` is a store whose points are single real values. The pairs that `gather` makes bypass it.
template <typename Config, typename Sink = StridedStore<Config, /*AsReals=*/true>>
struct DctStore {
  using Real = typename Config::Real;

  const DctParams& params;
  const Complex<Real>* phases;

  template <typename Body>
  KEEL_INLINE void with_line(Position at, const Body& body) const {
    if KEEL_CONSTEXPR (Config::last_stage().op == StageOp::gather) {
      StridedStore<Config>{params.fft}.with_line(at, body);
    } else {
      Sink{params.fft}.with_line(at, [&]<typename Reals>(const Reals& reals) KEEL_LAMBDA {
        body(DctLine<Config, Reals>{reals, phases, params.output_edge.as<Real>()});
      });
    }
  }

  /// Results 2 * pair and 2 * pair + 1 of type 3, from the points that hold them. Like those
  /// points, the pair is conjugated until the output's scales are applied.
  KEEL_INLINE Complex<Real> gather(unsigned pair, const Complex<Real>* even,
                                   const Complex<Real>* odd) const {
    const unsigned part = pair % 2;
    const Real sign = part == 0 ? 1 : -1;
    const Real edge_scale = params.output_edge.as<Real>();
    return {reinterpret_cast<const Real*>(even)[part] * (pair == 0 ? edge_scale : sign),
            reinterpret_cast<const Real*>(odd)[1 - part] * sign};
  }
};

template <typename Config>
struct DctKernel {
  using Params = DctParams;
  using Value = Complex<typename Config::Real>;

  KEEL_INLINE static void run(const Params& params, const Value* tables, Value* shared) {
    KEEL_CONSTEXPR unsigned phases = Config::constants().phases;
    BlockFft<Config>{params.fft, tables, shared}.run(DctLoad<Config>{params, tables + phases},
                                                     DctStore<Config>{params, tables + phases});
  }
};

}  // namespace keel
