#pragma once

#include "ops/fft/device/butterfly.cuh"
#include "ops/fft/device/conjugate_pair.cuh"
#include "ops/fft/device/factors.cuh"
#include "ops/fft/device/mirrored_butterflies.cuh"
#include "ops/fft/device/stage_share.cuh"

namespace keel {

/// Applies the part of a right-angle convolution's weight that depends on a point's place `r` in
/// its butterfly. The radix is a power of two.
template <typename Real>
KEEL_INLINE Complex<Real> with_right_angle_weight(Complex<Real> value, unsigned r, unsigned radix) {
  // Not static, for NVRTC 13.0 would leave it as zeros.
  constexpr Roots<Real, 4 * kMaxRadix, kMaxRadix> roots;
  return r == 0 ? value : value * roots.values[r * (kMaxRadix / radix)];
}

/// The spectral functor of an FFT that has none.
struct NoSpectral {};

/// One thread's part in the stage `Current::stage` of a BlockFft. `read` brings the thread's points
/// into registers, `transform` runs their butterflies, and `write` does the rest and sends them on.
/// The caller puts the barriers around them. block_fft.cuh says what the functors must have.
template <typename Current, typename Real>
struct StageRunner {
  using Value = Complex<Real>;

  const FftParams& params;
  const RoundedScales<Real>& scales;
  const Value* tables;
  Value* shared;
  Value* preloaded;  ///< Twiddles, beside their points. Only the places in use take registers.
  StageShare<Current, Value> share;

  template <typename Load>
  KEEL_INLINE void preload_twiddles(const Load& load) const {
    if (!share.takes_part()) return;
    share.for_each_item([&](unsigned item, Value* group) KEEL_LAMBDA {
      KEEL_CONSTEXPR unsigned radix = Current::stage.radix;
      KEEL_UNROLL
      for (unsigned bit = 0; 1U << bit < radix; ++bit) {
        preloaded[group - share.values + bit] =
            twiddles_of(load, item).power(bit, [](const Value* from) KEEL_LAMBDA {
              return load_in_order(from);
            });
      }
    });
  }

  template <typename Load, typename Store>
  KEEL_INLINE void read(const Load& load, const Store& store) const {
    KEEL_CONSTEXPR Stage stage = Current::stage;
    if (!share.takes_part()) return;
    const Position at = stage.position(share.thread);
    const auto place = [&](Point point)
                           KEEL_LAMBDA { return shared + stage.shared_index(stage.in, at, point); };
    if KEEL_CONSTEXPR (stage.op == StageOp::gather) {
      constexpr bool can_gather = requires { &Store::gather; };
      KEEL_STATIC_ASSERT(can_gather, "Under Fusion::gathers, the store needs a member `gather`.");
      if constexpr (can_gather) {
        share.for_each_item([&](unsigned item, Value* value) KEEL_LAMBDA {
          *value = store.gather(item, place(stage.source(item, 0)), place(stage.source(item, 1)));
        });
      }
    } else if KEEL_CONSTEXPR (stage.in.format == Format::shared) {
      share.for_each_source([&](Point point, Value& value) KEEL_LAMBDA { value = *place(point); });
    } else {
      load.with_line(at, [&](const auto& line) KEEL_LAMBDA {
        share.for_each_source([&](Point point, Value& value) KEEL_LAMBDA {
          value = may_exist(stage.in, point) ? line.read(point.index()) : Value{};
        });
      });
    }
    if KEEL_CONSTEXPR (stage.in.format != Format::shared || stage.in.onesided)
      apply_input_factors();
  }

  /// The butterflies that come before anything else in the stage.
  template <typename Load>
  KEEL_INLINE void transform(const Load& load) const {
    KEEL_CONSTEXPR Stage stage = Current::stage;
    if (!share.takes_part() || stage.is_pairwise() || stage.op == StageOp::c2r_pre) return;
    share.for_each_item([&](unsigned item, Value* group) KEEL_LAMBDA {
      KEEL_CONSTEXPR bool is_twiddled = Current::stage.is_twiddled();
      const ButterflyTwiddles<Real> twiddles = twiddles_of(load, item);
      const auto power = [&](unsigned bit) KEEL_LAMBDA {
        if KEEL_CONSTEXPR (Current::stage.preloads_twiddles)
          return preloaded[group - share.values + bit];
        return twiddles.power(bit, [](const Value* from) KEEL_LAMBDA { return *from; });
      };
      KEEL_DISPATCH(twiddled_butterfly, Current::stage.radix, kMaxRadix, group, is_twiddled, power);
    });
  }

  template <typename Load, typename Spectral, typename Store>
  KEEL_INLINE void write(const Load& load, const Spectral& spectral, const Store& store) const {
    KEEL_CONSTEXPR Stage stage = Current::stage;
    if (!share.takes_part()) return;
    const Position at = stage.position(share.thread);
    compute(spectral);
    share.for_each_item([&](unsigned item, Value* group)
                            KEEL_LAMBDA { after_butterfly(item, group, store); });
    if KEEL_CONSTEXPR (stage.out.format == Format::shared) {
      share.for_each_target([&](Point point, Value value) KEEL_LAMBDA {
        shared[stage.shared_index(stage.out, at, point)] = value;
      });
    } else if constexpr (!requires { &Store::epilogue; }) {
      store.with_line(at, [&](const auto& line) KEEL_LAMBDA {
        share.for_each_target([&](Point point, Value value) KEEL_LAMBDA {
          if (may_exist(stage.out, point)) line.write(point.index(), scales.on_output(value));
        });
      });
    }
    if constexpr (requires { &Load::prefetch; }) {
      if KEEL_CONSTEXPR (stage.prefetches) load.prefetch(share.thread);
    }
  }

  /// Takes the place of `write` in a spectral stage, to finish only the forward FFT.
  template <typename Spectral>
  KEEL_INLINE void write_spectrum(const Spectral& spectral) const {
    KEEL_CONSTEXPR Stage stage = Current::stage;
    if (!share.takes_part()) return;
    spectral.with_spectrum_line(stage.position(share.thread), [&](const auto& line) KEEL_LAMBDA {
      share.for_each_source([&](Point point, Value value) KEEL_LAMBDA {
        line.write(point.index(), scales.on_output(value));
      });
    });
  }

 private:
  /// No code is generated for a point that is padding in every thread.
  KEEL_INLINE static bool may_exist(const StageIo& io, Point point) {
    return point.offset <= io.last_point;
  }

  KEEL_INLINE PointFactors<Real> factors() const {
    KEEL_CONSTEXPR Stage stage = Current::stage;
    return {scales, params.nyquist_bin, stage.points, tables + stage.factors};
  }

  template <typename Load>
  KEEL_INLINE ButterflyTwiddles<Real> twiddles_of(const Load& load, unsigned item) const {
    KEEL_CONSTEXPR Stage stage = Current::stage;
    unsigned column = 0;
    if constexpr (requires { &Load::twiddle_column; }) {
      if KEEL_CONSTEXPR (stage.twiddles.columns > 1)
        column = load.twiddle_column(stage.position(share.thread));
    }
    return {tables, stage.twiddles, stage.sub_length, item % stage.sub_length, column};
  }

  KEEL_INLINE void apply_input_factors() const {
    share.for_each_source([&](Point point, Value& value) KEEL_LAMBDA {
      KEEL_CONSTEXPR Stage stage = Current::stage;
      value = factors().on_input(stage.in, point.index(), may_exist(stage.in, point), value);
      if KEEL_CONSTEXPR (stage.in.right_angle)
        value = with_right_angle_weight(value, point.offset / stage.items(), stage.radix);
    });
  }

  template <typename Spectral>
  KEEL_INLINE void compute(const Spectral& spectral) const {
    KEEL_CONSTEXPR Stage stage = Current::stage;
    if KEEL_CONSTEXPR (stage.op == StageOp::c2r_pre) {
      on_pairs([&](unsigned k, Value& low, Value& high)
                   KEEL_LAMBDA { as_pair(k, low, high).c2r_pre(); });
    } else if KEEL_CONSTEXPR (stage.op == StageOp::r2c_post) {
      on_pairs([&](unsigned k, Value& low, Value& high)
                   KEEL_LAMBDA { as_pair(k, low, high).r2c_post(); });
    } else if KEEL_CONSTEXPR (stage.op == StageOp::bluestein) {
      const Value* const chirp_spectrum = tables + stage.factors;
      between_butterflies(NoSpectral{}, [&](unsigned bin, Value value)
                                            KEEL_LAMBDA { return value * chirp_spectrum[bin]; });
    } else if KEEL_CONSTEXPR (stage.is_spectral()) {
      apply_spectral(spectral);
    }
  }

  KEEL_INLINE static void run_butterfly(Value* group) {
    KEEL_DISPATCH(butterfly, Current::stage.radix, kMaxRadix, group);
  }

  /// Calls `body` with k and the registers of bins k and `points` - k. A mirrored stage then
  /// starts its inverse FFT, if it has one.
  template <typename Body>
  KEEL_INLINE void on_pairs(const Body& body) const {
    KEEL_CONSTEXPR Stage stage = Current::stage;
    const auto for_each_two = [&](const auto& move) KEEL_LAMBDA {
      share.for_each_task([&](unsigned task, Value* group) KEEL_LAMBDA {
        move(MirroredButterflies<Real>{group, stage.radix, task == 0, share.middle()});
      });
    };
    if KEEL_CONSTEXPR (stage.mirrored && stage.op != StageOp::c2r_pre) {
      for_each_two([](const auto& two) KEEL_LAMBDA { two.to_pairs(); });
    }
    share.for_each_item([&](unsigned item, Value* group) KEEL_LAMBDA {
      KEEL_UNROLL
      for (unsigned r = 0; r < stage.radix / 2; ++r) {
        body(item + r * stage.items(), group[r], group[stage.radix - 1 - r]);
      }
    });
    share.with_middle([&](Point point, Value& value) KEEL_LAMBDA {
      Value low = value;
      body(point.index(), low, value);
    });
    if KEEL_CONSTEXPR (stage.mirrored && stage.op != StageOp::r2c_post) {
      for_each_two([](const auto& two) KEEL_LAMBDA { two.from_pairs(); });
      share.for_each_item([&](unsigned, Value* group) KEEL_LAMBDA { run_butterfly(group); });
    }
  }

  KEEL_INLINE ConjugatePair<Real> as_pair(unsigned k, Value& low, Value& high) const {
    KEEL_CONSTEXPR Stage stage = Current::stage;
    const Value* const twiddle = tables + stage.factors + k;
    // Once a kernel preloads twiddles, the compiler no longer infers that the tables are read-only.
    const bool is_inferred = stage.in_loop || stage.is_spectral();
    return {scales, is_inferred ? *twiddle : load_read_only(twiddle), k == 0, low, high};
  }

  /// Maps each bin of a forward FFT, and starts the inverse FFT by conjugating.
  template <typename Operands, typename Map>
  KEEL_INLINE void between_butterflies(const Operands& operands, const Map& map) const {
    KEEL_CONSTEXPR Stage stage = Current::stage;
    share.for_each_item([&](unsigned item, Value* group) KEEL_LAMBDA {
      if constexpr (requires { &Operands::keep; }) {
        KEEL_UNROLL
        for (unsigned r = 0; r < stage.radix; ++r) {
          operands.keep(stage.source(item, r).index(), group[r]);
        }
      }
      KEEL_UNROLL
      for (unsigned r = 0; r < stage.radix; ++r) {
        group[r] = conjugate(map(stage.source(item, r).index(), group[r]));
      }
      run_butterfly(group);
    });
  }

  KEEL_INLINE void apply_spectral(const NoSpectral& /*none*/) const {}

  template <typename Spectral>
  KEEL_INLINE void apply_spectral(const Spectral& spectral) const {
    KEEL_CONSTEXPR Stage stage = Current::stage;
    spectral.with_line(stage.position(share.thread), [&](const auto& operands) KEEL_LAMBDA {
      if KEEL_CONSTEXPR (Current::stage.op == StageOp::spectral) {
        between_butterflies(operands, [&](unsigned bin, Value value) KEEL_LAMBDA {
          return spectral.apply(value, operands.read(bin));
        });
      } else {
        on_pairs([&](unsigned k, Value& low, Value& high) KEEL_LAMBDA {
          // With the twiddle loaded before these, NVRTC spills at some lengths.
          const auto low_operand = operands.read(k);
          const auto high_operand = operands.read(stage.points - k);
          as_pair(k, low, high).apply(spectral, low_operand, high_operand);
        });
      }
    });
  }

  template <typename Store>
  KEEL_INLINE void after_butterfly(unsigned item, Value* group, const Store& store) const {
    KEEL_CONSTEXPR Stage stage = Current::stage;
    KEEL_UNROLL
    for (unsigned r = 0; r < stage.radix; ++r) {
      const Point point = stage.target(item, r);
      Value& value = group[r];
      if KEEL_CONSTEXPR (stage.out.chirp || stage.out.onesided)
        value = factors().on_output(stage.out, point.index(), may_exist(stage.out, point), value);
      if KEEL_CONSTEXPR (stage.out.right_angle)
        value = value * with_right_angle_weight(tables[stage.factors + item], r, stage.radix);
      if constexpr (requires { &Store::epilogue; }) {
        if KEEL_CONSTEXPR (Current::is_last) {
          if (may_exist(stage.out, point))
            value = store.epilogue(point.index(), scales.on_output(value));
        }
      }
    }
  }
};

}  // namespace keel
