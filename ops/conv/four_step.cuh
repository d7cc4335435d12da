// Convolution of segments that no block holds, by a four-step FFT in three passes.
//
// A segment is a matrix. The first pass transforms its columns. The second ends the forward FFT
// along its rows, multiplies by the filter's spectrum and starts the inverse FFT, which the third
// ends along the columns. cluster.cuh runs all three in one kernel, with the same bits.
#pragma once

#include "ops/conv/kernel.cuh"

namespace keel {

/// The column or the row that one of a pass's FFTs takes.
template <typename Config>
struct MatrixLine {
  KEEL_INLINE static constexpr unsigned count() {
    return Config::constants().points / Config::first_stage().points;
  }

  KEEL_INLINE explicit MatrixLine(Position at) {
    KEEL_CONSTEXPR unsigned lines = count();
    segment = batch_index<Config>(at) / lines;
    number = batch_index<Config>(at) % lines;
  }

  unsigned segment;  ///< In the batch.
  unsigned number;
};

/// A column of a RowSegment, with the weights of a right-angle convolution if that is real.
template <typename Config, typename Segment>
struct SegmentColumn {
  using Value = Complex<typename Config::Real>;

  const Segment& segment;
  const Value* weights;
  unsigned column;

  KEEL_INLINE Value read(unsigned point) const {
    return weighted(point, segment.read(index_of(point)));
  }
  /// The inverse FFT ends conjugated, and the load of a real segment has conjugated as well.
  KEEL_INLINE void write(unsigned point, Value value) const {
    segment.write(index_of(point), segment.is_complex ? conjugate(value) : weighted(point, value));
  }

 private:
  KEEL_INLINE unsigned index_of(unsigned point) const {
    KEEL_CONSTEXPR unsigned columns = MatrixLine<Config>::count();
    return column + point * columns;
  }
  KEEL_INLINE Value weighted(unsigned point, Value value) const {
    KEEL_CONSTEXPR unsigned rows = Config::first_stage().points;
    if (segment.is_complex) return value;
    return value * (load_read_only(weights + point) * load_read_only(weights + rows + column));
  }
};

/// The first pass's load and the last one's store. `Segments` is a SegmentLoad or a SegmentStore.
template <typename Config, typename Segments>
struct ColumnsOf {
  Segments segments;
  const Complex<typename Config::Real>* tables;

  template <typename Body>
  KEEL_INLINE void with_line(Position at, const Body& body) const {
    KEEL_CONSTEXPR unsigned weights = Config::constants().weights;
    const MatrixLine<Config> own(at);
    segments.with_segment(own.segment, [&](const auto& whole) KEEL_LAMBDA {
      whole.specialize([&]<typename Segment>(const Segment& segment) KEEL_LAMBDA {
        body(SegmentColumn<Config, Segment>{segment, tables + weights, own.number});
      });
    });
  }
};

/// The second pass's spectral functor. A filter's spectrum is stored as that pass has it.
template <typename Config>
struct RowProduct : FilterProduct<Config> {
  using Value = Complex<typename Config::Real>;

  KEEL_INLINE DenseLine<Value> row(MatrixLine<Config> own) const {
    KEEL_CONSTEXPR unsigned points = Config::first_stage().points;
    const unsigned segment = own.segment < this->params.fft.batch.size ? own.segment : 0;
    return {this->spectrum(segment).values + own.number * points};
  }

  template <typename Body>
  KEEL_INLINE void with_line(Position at, const Body& body) const {
    body(row(MatrixLine<Config>(at)));
  }
  template <typename Body>
  KEEL_INLINE void with_spectrum_line(Position at, const Body& body) const {
    if (MatrixLine<Config>(at).segment < this->params.fft.batch.size) with_line(at, body);
  }
};

/// Runs one pass, from `load` to `store` where those are not the signal or the results.
template <typename Config, typename Load, typename Store, typename Value>
KEEL_INLINE void run_conv_pass(const ConvParams& params, const Value* tables, Value* shared,
                               const Load& load, const Store& store) {
  KEEL_CONSTEXPR ConvPass pass = Config::constants().pass;
  BlockFft<Config> fft{params.fft, tables, shared};
  // Only a filter's spectrum is scaled.
  if (pass != ConvPass::product) fft.scales = RoundedScales<typename Config::Real>({1, 1, 1, 1});
  if KEEL_CONSTEXPR (pass == ConvPass::forward) {
    fft.run(ColumnsOf<Config, SegmentLoad<Config>>{{params}, tables}, store);
  } else if KEEL_CONSTEXPR (pass == ConvPass::product) {
    fft.run(load, RowProduct<Config>{{params}}, store);
  } else {
    fft.run(load, ColumnsOf<Config, SegmentStore<Config>>{{params}, tables});
  }
}

/// One pass, with the matrices in global memory.
template <typename Config>
struct FourStepConvKernel {
  using Params = ConvParams;
  using Real = typename Config::Real;
  using Value = Complex<Real>;

  KEEL_INLINE static void run(const Params& params, const Value* tables, Value* shared) {
    run_conv_pass<Config>(params, tables, shared, Matrices{params}, Matrices{params});
  }

 private:
  struct Matrices {
    const Params& params;

    template <typename Body>
    KEEL_INLINE void with_line(Position at, const Body& body) const {
      KEEL_CONSTEXPR ConvConstants conv = Config::constants();
      KEEL_CONSTEXPR unsigned points = Config::first_stage().points;
      KEEL_CONSTEXPR bool is_row = conv.pass == ConvPass::product;
      KEEL_CONSTEXPR int stride = is_row ? 1 : MatrixLine<Config>::count();
      const MatrixLine<Config> own(at);
      const long long start = 1LL * own.segment * conv.points + own.number * (is_row ? points : 1);
      body(StridedLine<Real, Real>{Format::complex, false,
                                   static_cast<Real*>(params.scratch) + 2 * start, stride,
                                   own.segment < params.fft.batch.size ? points : 0});
    }
    KEEL_INLINE unsigned twiddle_column(Position at) const { return MatrixLine<Config>(at).number; }
  };
};

}  // namespace keel
