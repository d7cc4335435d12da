// Uniformly partitioned overlap-save, with a frequency-domain delay line.
//
// The filter's partitions are as long as the hop, so each later one meets an earlier window of the
// signal. A block takes a row's windows in turn and keeps their spectra, and then each segment
// takes two FFTs however many partitions there are. A bin stays with one thread throughout.
#pragma once

#include "ops/conv/kernel.cuh"

namespace keel {

/// The spectral functor for a row's window number `step`.
template <typename Config>
struct DelayedProducts : FilterProduct<Config> {
  using Value = Complex<typename Config::Real>;

  struct Operand {
    Value filter;   ///< The first partition's bin.
    Value delayed;  ///< The sum of the other partitions' products.
  };

  struct Line {
    const Value* filter;
    Value* own;  ///< This window's place in the delay line.
    int earlier;
    bool is_kept;

    KEEL_INLINE void keep(unsigned bin, Value value) const {
      if (is_kept) own[bin] = value;
    }

    KEEL_INLINE Operand read(unsigned bin) const {
      KEEL_CONSTEXPR int points = Config::first_stage().points;
      KEEL_CONSTEXPR int delays = Config::constants().delays;
      Operand operand{load_read_only(filter + bin), {}};
      KEEL_UNROLL
      for (int delay = 1; delay <= delays; ++delay) {
        const Value window = delay <= earlier ? (own + bin)[-delay * points] : Value{};
        const Value partition = load_read_only(filter + bin + delay * points, delay <= earlier);
        operand.delayed = operand.delayed + window * partition;
      }
      return operand;
    }
  };

  int step;

  template <typename Body>
  KEEL_INLINE void with_line(Position at, const Body& body) const {
    KEEL_CONSTEXPR unsigned points = Config::first_stage().points;
    const ConvParams& params = this->params;
    const bool exists = batch_index<Config>(at) < params.fft.batch.size;
    const unsigned fft = exists ? batch_index<Config>(at) : 0;
    const long long place = 1LL * fft * (params.steps - 1) + step;
    body(Line{this->spectrum(fft).values, static_cast<Value*>(params.scratch) + place * points,
              exists ? step : 0, exists && step + 1 < params.steps});
  }

  KEEL_INLINE Value apply(Value bin, Operand operand) const {
    return bin * operand.filter + operand.delayed;
  }
};

/// An SM holds only one of these blocks, so nothing else would hide the wait for a filter.
template <typename Config>
struct PrefetchingLoad : SegmentLoad<Config> {
  int step;

  /// The partition that this step is the first to use.
  KEEL_INLINE void prefetch(unsigned thread) const {
    KEEL_CONSTEXPR Stage stage = Config::first_stage();
    KEEL_CONSTEXPR int delays = Config::constants().delays;
    const ConvParams& params = this->params;
    const Position at = stage.position(thread);
    const unsigned fft = batch_index<Config>(at);
    if (params.transforms_filters || step > delays || fft >= params.fft.batch.size) return;
    const auto* const bins = FilterProduct<Config>{params}.spectrum(fft).values;
    prefetch_bytes(bins + step * stage.points, stage.points * sizeof(*bins), at.rank,
                   stage.threads_per_line);
  }
};

template <typename Config>
struct DelayLineKernel {
  using Params = ConvParams;
  using Value = Complex<typename Config::Real>;

  KEEL_INLINE static void run(const Params& params, const Value* tables, Value* shared) {
    KEEL_NO_UNROLL
    for (int step = 0; step < params.steps; ++step) {
      const int segment = params.first_segment + step * params.segment_step;
      BlockFft<Config>{params.fft, tables, shared}.run(
          PrefetchingLoad<Config>{{params, segment}, step}, DelayedProducts<Config>{{params}, step},
          SegmentStore<Config>{params, segment});
    }
  }
};

}  // namespace keel
