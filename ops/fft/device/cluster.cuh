// Two passes of a plain FFT in one kernel, with nothing in global memory between them.
#pragma once

#include "ops/fft/device/cluster_exchange.cuh"
#include "ops/fft/device/cluster_params.cuh"
#include "ops/fft/device/four_step.cuh"

namespace keel {

/// `Config` has the types `First` and `Second`, which are the Configs of the passes.
template <typename Config>
struct ClusterKernel {
  using Params = ClusterParams;
  using First = typename Config::First;
  using Second = typename Config::Second;
  using Value = Complex<typename First::Real>;

  KEEL_INLINE static void run(const Params& params, const Value* tables, Value* shared) {
    KEEL_CONSTEXPR ClusterConstants cluster = Config::constants();
    KEEL_CONSTEXPR unsigned received = Second::first_stage().ffts_per_block;
    const unsigned rank = blockIdx.x % cluster.blocks;
    const BlockFft<First> first{params.first.fft, tables, shared};
    const Send send{{shared}, params.first};
    if KEEL_CONSTEXPR (cluster.is_four_step) {
      first.run(ColumnIo<First, /*IsLoad=*/true>{params.first, tables}, send);
    } else {
      first.run(StridedLoad<First>{params.first.fft}, send);
    }
    send.finish([&]() KEEL_LAMBDA { prefetch(params, rank); });
    // A one-sided spectrum's Nyquist column takes a block that the second pass does not need.
    if (rank * received >= cluster.second_ffts) return;

    const Receive receive{params.second, {shared}};
    tables += cluster.second_tables;
    if KEEL_CONSTEXPR (cluster.is_four_step) {
      FourStepKernel<Second>::run_from(receive, params.second, tables, shared);
    } else {
      BlockFft<Second>{params.second.fft, tables, shared}.run(
          receive, StridedStore<Second>{params.second.fft});
    }
  }

 private:
  using Exchange = ClusterExchange<First, Second>;

  /// The block's share of a later cluster's input.
  KEEL_INLINE static void prefetch(const Params& params, unsigned rank) {
    KEEL_CONSTEXPR unsigned blocks = Config::constants().blocks;
    const unsigned later = (blockIdx.x + params.first.fft.prefetch_distance) / blocks;
    if (later >= params.matrices) return;
    const auto* const input = static_cast<const char*>(params.first.fft.input.data);
    prefetch_bytes(input + 1ULL * later * params.dense_matrix_bytes, params.dense_matrix_bytes,
                   rank * First::threads() + threadIdx.x, blocks * First::threads());
  }

  struct SentLine {
    Exchange exchange;
    unsigned number;  ///< Of this FFT in its matrix.

    KEEL_INLINE void write(unsigned point, Value value) const {
      KEEL_CONSTEXPR ClusterConstants cluster = Config::constants();
      KEEL_CONSTEXPR bool has_pairs = Second::constants().is_pairwise();
      KEEL_CONSTEXPR unsigned slots = Second::first_stage().ffts_per_block / (has_pairs ? 2 : 1);
      KEEL_CONSTEXPR bool centered = First::last_stage().out.centered;
      if (number >= cluster.first_ffts || point >= cluster.second_ffts) return;
      unsigned slot = shifted(point, cluster.second_ffts, centered);
      // This undoes RowColumn.
      const bool is_second = has_pairs && 2 * slot >= cluster.second_ffts;
      if (is_second) slot = 2 * slot == cluster.second_ffts ? 0 : cluster.second_ffts - slot;

      exchange.send(slot / slots, slot % slots + (is_second ? slots : 0), number, value);
    }
  };

  struct Send : Exchange {
    const FourStepParams& params;

    template <typename Body>
    KEEL_INLINE void with_line(Position at, const Body& body) const {
      KEEL_CONSTEXPR ClusterConstants cluster = Config::constants();
      KEEL_CONSTEXPR unsigned ffts = First::first_stage().ffts_per_block;
      SentLine line{*this, blockIdx.x % cluster.blocks * ffts + at.fft};
      if KEEL_CONSTEXPR (cluster.is_four_step) {
        line.number = RowColumn<First>(params, at.fft).column;
        KEEL_ASSUME(line.number < cluster.first_ffts);
      }
      cluster_wait();
      body(line);
    }
  };

  struct ReceivedLine {
    Exchange exchange;
    unsigned fft;

    KEEL_INLINE Value read(unsigned point) const {
      KEEL_CONSTEXPR unsigned points = Config::constants().first_ffts;
      KEEL_CONSTEXPR bool centered = Second::first_stage().in.centered;
      return point < points ? *exchange.place_of(fft, shifted(point, points, centered)) : Value{};
    }
  };

  struct Receive {
    const FourStepParams& params;
    Exchange exchange;

    template <typename Body>
    KEEL_INLINE void with_line(Position at, const Body& body) const {
      body(ReceivedLine{exchange, at.fft});
    }
    KEEL_INLINE unsigned twiddle_column(Position at) const {
      return RowColumn<Second>(params, at.fft).column;
    }
  };
};

}  // namespace keel
