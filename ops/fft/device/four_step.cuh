// One pass of a four-step FFT, as functors around a block FFT.
//
// A row of n points is too long for a block, so each pass takes a run of its stages. Those combine
// `length` values that lie n / `length` apart, so the row is a matrix with an FFT in each column.
// The twiddles are those of the whole row's stages, and no further ones lie between the passes.
//
// The R2C post-process and the C2R pre-process join columns c and `columns` - c. A block then has
// the first of each such pair in the first half of its FFTs, and the second in the other half.
#pragma once

#include "ops/fft/device/block_fft.cuh"
#include "ops/fft/device/four_step_params.cuh"
#include "ops/fft/device/strided.cuh"

namespace keel {

/// What one of the block's FFTs takes of the batch.
template <typename Config>
struct RowColumn {
  KEEL_INLINE RowColumn(const FourStepParams& params, unsigned fft) {
    KEEL_CONSTEXPR FourStepConstants pass = Config::constants();
    KEEL_CONSTEXPR unsigned ffts = Config::first_stage().ffts_per_block;
    KEEL_CONSTEXPR unsigned slots = pass.is_pairwise() ? ffts / 2 : ffts;
    const bool is_second = pass.is_pairwise() && fft >= slots;
    batch_index = blockIdx.x * slots + (is_second ? fft - slots : fft);
    const unsigned slot = batch_index / params.inner % pass.slots();
    // Column 0 is its own mirror image, and so is the middle one. Without that, 0 is taken twice.
    const unsigned middle = pass.columns % 2 == 0 ? pass.columns / 2 : 0;
    column = !is_second ? slot : slot == 0 ? middle : pass.columns - slot;
    mirror = slot == 0 ? fft : is_second ? fft - slots : fft + slots;
  }

  /// Where the column's point 0 is in the row.
  KEEL_INLINE unsigned first_point(unsigned group) const {
    KEEL_CONSTEXPR unsigned length = Config::constants().length;
    return column / group * (group * length) + column % group;
  }

  unsigned batch_index;
  unsigned column;
  unsigned mirror;  ///< The block's FFT that has the other half of each conjugate pair.
};

/// Finds the points of one column in its `Row`, a StridedLine, and applies the row's factors.
template <typename Config, typename Row, bool IsLoad>
struct ColumnLine {
  using Real = typename Config::Real;
  using Value = Complex<Real>;

  const FourStepParams& params;
  const Value* tables;
  const Row& row;
  unsigned first;
  RoundedScales<Real> scales{params.scales};

  KEEL_INLINE Value read(unsigned point) const {
    KEEL_CONSTEXPR FourStepConstants pass = Config::constants();
    if (is_past_column(point)) return {};
    const unsigned index = index_of(point);
    if KEEL_CONSTEXPR (pass.op != StageOp::c2r_pre) return on_read(point, row.read(index));
    // The FFT with the pair's other point computes the pair too.
    const bool is_low = 2 * index < pass.row_points();
    const unsigned k = is_low ? index : pass.row_points() - index;
    Value low = row.read(k);
    Value high = row.read(pass.row_points() - k);
    low.im *= scales.input_imag;
    high.im *= scales.input_imag;
    as_pair(k, low, high).c2r_pre();
    return is_low ? low : high;
  }

  KEEL_INLINE void write(unsigned point, Value value) const {
    if (!is_past_column(point)) row.write(index_of(point), on_write(point, value));
  }

  /// Makes and writes bin k and its mirror image, from those points.
  KEEL_INLINE void write_pair(unsigned k, Value low, Value high) const {
    KEEL_CONSTEXPR unsigned row_points = Config::constants().row_points();
    as_pair(k, low, high).r2c_post();
    if (2 * k < row_points) row.write(k, scales.on_output(low));
    row.write(row_points - k, scales.on_output(high));
  }

  KEEL_INLINE void prefetch(unsigned point) const { row.prefetch(index_of(point)); }

  KEEL_INLINE bool is_affine() const {
    return row.is_affine() && !(IsLoad && Config::constants().op == StageOp::c2r_pre);
  }
  KEEL_INLINE auto affine() const {
    auto line = row.affine();
    line.first = first;
    line.step = io().group;
    line.points = Config::constants().length;
    return line;
  }

  KEEL_INLINE static bool has_factors() { return io().has_factors(); }
  KEEL_INLINE Value on_read(unsigned point, Value value) const {
    if (!has_factors()) return value;
    const unsigned index = index_of(point);
    return factors().on_input(io().as_stage_io(), index, index < params.chirp_length, value);
  }
  KEEL_INLINE Value on_write(unsigned point, Value value) const {
    if (!has_factors()) return value;
    const unsigned index = index_of(point);
    return scales.on_output(
        factors().on_output(io().as_stage_io(), index, index < params.chirp_length, value));
  }

 private:
  KEEL_INLINE static RowIo io() {
    KEEL_CONSTEXPR RowIo own = IsLoad ? Config::constants().in : Config::constants().out;
    return own;
  }
  KEEL_INLINE unsigned index_of(unsigned point) const { return first + point * io().group; }

  /// Bluestein's algorithm within the block has more points than the column.
  KEEL_INLINE static bool is_past_column(unsigned point) {
    KEEL_CONSTEXPR bool is_bluestein = Config::first_stage().in.chirp;
    KEEL_CONSTEXPR unsigned length = Config::constants().length;
    return is_bluestein && point >= length;
  }

  KEEL_INLINE PointFactors<Real> factors() const {
    KEEL_CONSTEXPR unsigned row_points = Config::constants().row_points();
    return {scales, params.fft.nyquist_bin, row_points, static_cast<const Value*>(params.chirp)};
  }

  KEEL_INLINE ConjugatePair<Real> as_pair(unsigned k, Value& low, Value& high) const {
    KEEL_CONSTEXPR FourStepConstants pass = Config::constants();
    constexpr unsigned kFine = FourStepConstants::kFineTwiddles;
    const Value* const fine = tables + pass.pair_twiddles;
    const Value twiddle = pass.coarse_pair_twiddles == 0
                              ? load_read_only(fine + k)
                              : load_read_only(fine + k % kFine) *
                                    load_read_only(tables + pass.coarse_pair_twiddles + k / kFine);
    return {scales, twiddle, k == 0, low, high};
  }
};

/// The load and the store.
template <typename Config, bool IsLoad>
struct ColumnIo {
  using Real = typename Config::Real;

  const FourStepParams& params;
  const Complex<Real>* tables;

  template <typename Body>
  KEEL_INLINE void with_line(Position at, const Body& body) const {
    KEEL_CONSTEXPR RowIo io = IsLoad ? Config::constants().in : Config::constants().out;
    const RowColumn<Config> own(params, at.fft);
    const auto with_row = [&]<typename Row>(const Row& row) KEEL_LAMBDA {
      body(ColumnLine<Config, Row, IsLoad>{params, tables, row, own.first_point(io.group)});
    };
    const FftParams& fft = params.fft;
    KEEL_CONSTEXPR FourStepConstants pass = Config::constants();
    // With conjugate pairs, the further code would spill.
    const bool is_plain = !io.has_factors() && !pass.is_pairwise();
    const unsigned reach = is_plain ? reach_of<Config>(pass.row_points()) : 0;
    if constexpr (IsLoad) {
      with_strided_line<typename Config::Input, Real>(fft.batch, fft.input, 0, io.as_stage_io(),
                                                      own.batch_index, 0, reach, with_row);
    } else {
      with_strided_line<typename Config::Output, Real>(fft.batch, fft.output, 0, io.as_stage_io(),
                                                       own.batch_index, 0, reach, with_row);
    }
  }

  KEEL_INLINE void prefetch(unsigned thread) const {
    KEEL_CONSTEXPR unsigned ffts = Config::first_stage().ffts_per_block;
    prefetch_side_by_side<Config>(*this, params.fft.prefetch_distance * ffts, thread);
  }

  KEEL_INLINE unsigned twiddle_column(Position at) const {
    KEEL_CONSTEXPR unsigned columns = Config::first_stage().twiddles.columns;
    return RowColumn<Config>(params, at.fft).column % columns;
  }
};

/// The spectral functor of Bluestein's algorithm, in the pass that ends the forward FFT and starts
/// the inverse one.
template <typename Config>
struct ChirpProduct {
  static constexpr bool kIsOptional = true;
  using Value = Complex<typename Config::Real>;

  const FourStepParams& params;

  template <typename Body>
  KEEL_INLINE void with_line(Position at, const Body& body) const {
    const unsigned first = RowColumn<Config>(params, at.fft).first_point(1);
    body(DenseLine<Value>{static_cast<Value*>(params.spectrum) + first});
  }
  KEEL_INLINE Value apply(Value bin, Value factor) const { return bin * factor; }

  KEEL_INLINE bool takes_spectrum() const { return params.makes_spectrum; }
  template <typename Body>
  KEEL_INLINE void with_spectrum_line(Position at, const Body& body) const {
    if (batch_index<Config>(at) < params.fft.batch.size) with_line(at, body);
  }
};

template <typename Config>
struct FourStepKernel {
  using Params = FourStepParams;
  using Value = Complex<typename Config::Real>;

  KEEL_INLINE static void run(const Params& params, const Value* tables, Value* shared) {
    run_from(ColumnIo<Config, /*IsLoad=*/true>{params, tables}, params, tables, shared);
  }

  template <typename Load>
  KEEL_INLINE static void run_from(const Load& load, const Params& params, const Value* tables,
                                   Value* shared) {
    KEEL_CONSTEXPR StageOp op = Config::constants().op;
    const BlockFft<Config> fft{params.fft, tables, shared};
    const Store store{params, tables};
    fft.run(load, ChirpProduct<Config>{params}, store);
    if KEEL_CONSTEXPR (op == StageOp::r2c_post) {
      __syncthreads();
      write_pairs(fft, store);
    }
  }

 private:
  using Store = ColumnIo<Config, /*IsLoad=*/false>;

  /// The first half of each column has the lower points of its pairs.
  KEEL_INLINE static void write_pairs(const BlockFft<Config>& fft, const Store& store) {
    KEEL_CONSTEXPR FourStepConstants pass = Config::constants();
    KEEL_CONSTEXPR unsigned ffts = Config::last_stage().ffts_per_block;
    KEEL_CONSTEXPR unsigned ranks = Config::threads() / ffts;
    const Position at{threadIdx.x % ffts, 0, threadIdx.x / ffts};
    if (at.rank >= ranks) return;
    const RowColumn<Config> own(store.params, at.fft);
    store.with_line(at, [&](const auto& line) KEEL_LAMBDA {
      KEEL_UNROLL_16
      for (unsigned first = 0; 2 * first <= pass.length; first += ranks) {
        const unsigned point = first + at.rank;
        const unsigned k = own.column + point * pass.columns;
        if (2 * k > pass.row_points()) continue;
        const unsigned mirrored = k == 0 ? 0 : pass.length - point - (own.column == 0 ? 0 : 1);
        line.write_pair(k, fft.result(at.fft, point), fft.result(own.mirror, mirrored));
      }
    });
  }
};

}  // namespace keel
