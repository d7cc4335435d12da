// The three passes of four_step.cuh in one kernel, in which a cluster holds a segment.
#pragma once

#include "ops/conv/four_step.cuh"
#include "ops/fft/device/cluster_exchange.cuh"
#include "ops/fft/device/cluster_params.cuh"

namespace keel {

/// Turns the columns of `From` into the rows of `To`, or the other way round.
template <typename From, typename To>
struct Transpose {
  using Exchange = ClusterExchange<From, To>;
  using Value = typename Exchange::Value;

  struct Line {
    Exchange exchange;
    unsigned number;  ///< In the matrix for a write, and in the block for a read.

    KEEL_INLINE void write(unsigned point, Value value) const {
      KEEL_CONSTEXPR unsigned ffts = To::first_stage().ffts_per_block;
      exchange.send(point / ffts, point % ffts, number, value);
    }
    KEEL_INLINE Value read(unsigned point) const { return *exchange.place_of(number, point); }
  };

  struct Send : Exchange {
    template <typename Body>
    KEEL_INLINE void with_line(Position at, const Body& body) const {
      cluster_wait();
      body(Line{*this, MatrixLine<From>(at).number});
    }
  };

  struct Receive {
    Exchange exchange;

    template <typename Body>
    KEEL_INLINE void with_line(Position at, const Body& body) const {
      body(Line{exchange, at.fft});
    }
    KEEL_INLINE unsigned twiddle_column(Position at) const { return MatrixLine<To>(at).number; }
  };
};

template <typename Config>
struct ClusterConvKernel {
  using Params = ConvParams;
  using First = typename Config::First;
  using Second = typename Config::Second;
  using Third = typename Config::Third;
  using Value = Complex<typename First::Real>;

  KEEL_INLINE static void run(const Params& params, const Value* tables, Value* shared) {
    KEEL_CONSTEXPR ClusterConstants cluster = Config::constants();
    const typename Transpose<First, Second>::Send to_rows{{shared}};
    const typename Transpose<First, Second>::Receive rows{{shared}};
    const typename Transpose<Second, Third>::Send to_columns{{shared}};
    const typename Transpose<Second, Third>::Receive columns{{shared}};

    if (!params.transforms_filters) prefetch_spectrum(params);
    run_conv_pass<First>(params, tables, shared, rows, to_rows);
    to_rows.finish([&]() KEEL_LAMBDA { prefetch_samples(params); });
    run_conv_pass<Second>(params, tables + cluster.second_tables, shared, rows, to_columns);
    if (params.transforms_filters) return;
    to_columns.finish([]() KEEL_LAMBDA {});
    run_conv_pass<Third>(params, tables + cluster.third_tables, shared, columns, to_columns);
  }

 private:
  /// The rows that this block will multiply by.
  KEEL_INLINE static void prefetch_spectrum(const Params& params) {
    KEEL_CONSTEXPR Stage stage = Second::first_stage();
    prefetch_bytes(RowProduct<Second>{{params}}.row(MatrixLine<Second>({})).values,
                   stage.ffts_per_block * stage.points * sizeof(Value), threadIdx.x,
                   First::threads());
  }

  /// The block's share of a later cluster's segment.
  KEEL_INLINE static void prefetch_samples(const Params& params) {
    KEEL_CONSTEXPR unsigned blocks = Config::constants().blocks;
    const unsigned later = (blockIdx.x + params.fft.prefetch_distance) / blocks;
    SegmentLoad<First>{params}.with_segment(later, [&](const auto& segment) KEEL_LAMBDA {
      const int reals = segment.is_complex ? 2 : 1;
      prefetch_bytes(segment.data + segment.begin * reals,
                     (segment.end - segment.begin) * reals * sizeof(*segment.data),
                     blockIdx.x % blocks * First::threads() + threadIdx.x,
                     blocks * First::threads());
    });
  }
};

}  // namespace keel
