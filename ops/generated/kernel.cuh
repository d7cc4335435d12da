// A block FFT, or two with work on the spectrum between them, whose functors were generated.
#pragma once

#include "ops/fft/device/block_fft.cuh"
#include "ops/fft/device/strided.cuh"
#include "ops/generated/params.cuh"

namespace keel {

/// Those of the first point of FFT number `fft`, in a batch of `rank` dimensions.
KEEL_INLINE Coordinates first_point(const Batch& batch, int rank, unsigned fft, bool exists) {
  Coordinates start{.batch = {}, .axis = {}, .odd = 0, .writes = exists};
  unsigned rest = exists ? fft : 0;
  KEEL_UNROLL
  for (int i = 0; i + 1 < rank; ++i) {
    start.batch[i] = static_cast<int>(rest % batch.dimensions[i]);
    rest = rest / batch.dimensions[i];
  }
  start.batch[rank == 0 ? 0 : rank - 1] = static_cast<int>(rest);
  return start;
}

/// The coordinates of the points of one line.
struct LineCoordinates {
  Coordinates start;
  int axis;

  template <typename Config>
  KEEL_INLINE static LineCoordinates of(const Batch& batch, Position at, int axis) {
    KEEL_CONSTEXPR int rank = Config::constants().batch_rank;
    const unsigned fft = batch_index<Config>(at);
    Coordinates start = first_point(batch, rank, fft, is_in_batch(batch, fft));
    start.axis[1 - axis] = static_cast<int>(at.line);
    return {start, axis};
  }

  KEEL_INLINE Coordinates operator[](unsigned index) const {
    Coordinates at = start;
    at.axis[axis] = static_cast<int>(index);
    return at;
  }
  /// Of the second real value of a point.
  KEEL_INLINE Coordinates odd(unsigned point) const {
    Coordinates at = (*this)[2 * point];
    at.odd = 1;
    return at;
  }
};

/// The load and the store. `Access` is a GeneratedAccess.
template <typename Config, typename Access, bool IsLoad>
struct GeneratedIo {
  using Value = Complex<typename Config::Real>;

  struct Line {
    const GeneratedArguments& given;
    LineCoordinates at;
    bool has_pairs;
    bool is_contiguous;

    KEEL_INLINE Value read(unsigned point) const {
      if (!has_pairs) return Access::load(given, at[point]);
      if (is_contiguous) return Access::load_pair(given, at[2 * point], at.odd(point));
      return {Access::load(given, at[2 * point]).re, Access::load(given, at.odd(point)).re};
    }
    KEEL_INLINE void write(unsigned point, Value value) const {
      if (!has_pairs) return Access::store(given, at[point], value);
      if (is_contiguous) return Access::store_pair(given, at[2 * point], at.odd(point), value);
      Access::store(given, at[2 * point], {value.re, 0});
      Access::store(given, at.odd(point), {value.im, 0});
    }
  };

  const GeneratedParams& params;

  template <typename Body>
  KEEL_INLINE void with_line(Position at, const Body& body) const {
    KEEL_CONSTEXPR Stage stage = IsLoad ? Config::first_stage() : Config::last_stage();
    KEEL_CONSTEXPR StageIo io = IsLoad ? stage.in : stage.out;
    body(Line{params.arguments, LineCoordinates::of<Config>(params.fft.batch, at, stage.axis),
              io.format == Format::real_pairs, io.contiguous});
  }
};

/// The spectral functor. It gives the generated function the bins that the first transform would
/// have stored, whatever its direction and scale.
template <typename Config, typename Access>
struct GeneratedSpectral {
  using Real = typename Config::Real;
  using Value = Complex<Real>;

  struct Line {
    LineCoordinates at;

    KEEL_INLINE Coordinates read(unsigned bin) const { return at[bin]; }
  };

  const GeneratedParams& params;

  template <typename Body>
  KEEL_INLINE void with_line(Position at, const Body& body) const {
    body(Line{LineCoordinates::of<Config>(params.fft.batch, at, 0)});
  }

  KEEL_INLINE Value apply(Value computed, Coordinates at) const {
    KEEL_CONSTEXPR bool is_packed = Config::first_stage().in.format == Format::real_pairs;
    KEEL_CONSTEXPR int points = static_cast<int>(Config::first_stage().points);
    const RoundedScales<Real> scales(params.spectrum);
    const bool is_edge = is_packed && (at.axis[0] == 0 || at.axis[0] == points);
    Value bin = scales.on_output(computed);
    if (is_edge) bin = scales.on_edge_bin(bin);

    Value result = Access::spectral(params.arguments, at, bin);
    if KEEL_CONSTEXPR (Config::constants().mirrors) {
      // The real part of a transform is the transform of its input's Hermitian part. The second
      // transform's scale has the factor of one half.
      if (!is_edge) at.axis[0] = 2 * points - at.axis[0];
      at.writes = at.writes && !is_edge;
      result = result + conjugate(Access::spectral(params.arguments, at, conjugate(bin)));
    }
    return {result.re, result.im * scales.input_imag};
  }
};

template <typename Config, typename Access>
struct GeneratedKernel {
  using Params = GeneratedParams;
  using Value = Complex<typename Config::Real>;

  KEEL_INLINE static void run(const Params& params, const Value* tables, Value* shared) {
    const BlockFft<Config> fft{params.fft, tables, shared};
    const GeneratedIo<Config, Access, /*IsLoad=*/true> load{params};
    const GeneratedIo<Config, Access, /*IsLoad=*/false> store{params};
    if KEEL_CONSTEXPR (Config::has_spectral_stage()) {
      fft.run(load, GeneratedSpectral<Config, Access>{params}, store);
    } else {
      fft.run(load, store);
    }
  }
};

}  // namespace keel
