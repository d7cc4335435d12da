// The BlockFft of a general kernel, which is compiled once for all lengths. It takes the functors
// of block_fft.cuh, and gives the same bits. See general_layout.cuh for how it works.
#pragma once

#include "ops/fft/device/block_fft.cuh"
#include "ops/fft/device/general_copies.cuh"
#include "ops/fft/device/general_stages.cuh"

namespace keel {

template <typename Config>
concept HasGeneralLayout = requires {
  Config::layout();
};

/// An accessor may offer an AffineLine by `is_affine()` and `affine()`. If it then `has_factors()`,
/// its `on_read(point, value)` comes after the copy, or its `on_write` before it.
template <HasGeneralLayout Config>
struct BlockFft<Config> {
  using Real = typename Config::Real;
  using Value = Complex<Real>;

  const FftParams& params;
  const Value* tables;
  Value* shared;
  RoundedScales<Real> scales{params.scales};

  template <typename Load, typename Store>
  KEEL_INLINE void run(const Load& load, const Store& store) const {
    load_lines(load);
    run_stages(0, layout().stage_count);
    store_lines(store);
  }

  template <typename Load, typename Spectral, typename Store>
  KEEL_INLINE void run(const Load& load, const Spectral& spectral, const Store& store) const {
    load_lines(load);
    run_stages(0, layout().spectral_stage);
    if (layout().spectral_stage < layout().stage_count) {
      if constexpr (requires { &Spectral::takes_spectrum; }) {
        if (spectral.takes_spectrum()) return store_spectrum(spectral);
      }
      apply_spectral(spectral);
      run_stages(layout().spectral_stage + 1, layout().stage_count);
    }
    store_lines(store);
  }

  KEEL_INLINE Value result(unsigned fft, unsigned point) const {
    return line_of(fft)[layout().results(point)];
  }
  KEEL_INLINE Real result_part(unsigned fft, unsigned index) const {
    return reinterpret_cast<const Real*>(line_of(fft) + layout().results(index / 2))[index % 2];
  }

  KEEL_INLINE static unsigned thread_index() { return threadIdx.x; }

 private:
  /// The loads that a thread has in flight.
  static constexpr unsigned kLoads = 4;

  KEEL_INLINE static const GeneralLayout& layout() { return Config::layout(); }
  KEEL_INLINE Value* line_of(unsigned fft) const {
    return shared + fft * Config::first_stage().fft_pitch;
  }
  KEEL_INLINE PointFactors<Real> factors(const Stage& stage) const {
    return {scales, params.nyquist_bin, stage.points, tables + stage.factors};
  }
  KEEL_INLINE void run_stages(unsigned first, unsigned last) const {
    run_general_stages(&layout(), first, last, scales, tables, shared);
  }

  /// `value` times the part of a right-angle weight that depends on a point's place in its
  /// butterfly. Those follow the parts of the items in the tables.
  KEEL_INLINE Value weighted(Value value, const Stage& stage, const GeneralIo& io,
                             unsigned point) const {
    const unsigned r = point / io.items;
    return r == 0 ? value : value * tables[stage.factors + io.items.value() + r];
  }

  template <typename Load>
  KEEL_INLINE void load_lines(const Load& load) const {
    const Stage& stage = Config::first_stage();
    const GeneralIo& io = layout().load;
    // Other threads may still be reading the results of the iteration before.
    if (stage.in_loop) __syncthreads();
    const Position at = io.position(threadIdx.x);
    if (at.fft >= stage.ffts_per_block) return;
    if constexpr (requires { &Load::twiddle_column; }) {
      if (at.rank == 0)
        reinterpret_cast<unsigned*>(shared + layout().columns)[at.fft] = load.twiddle_column(at);
    }
    Value* const points = line_of(at.fft);
    const unsigned step = io.ranks.value();
    const Real sign = factors(stage).input_sign(stage.in);
    load.with_line(at, [&](const auto& line) KEEL_LAMBDA {
      if constexpr (requires { line.affine(); }) {
        if (line.is_affine()) {
          copy_in(line.affine(), &layout(), at.rank, sign, points);
          if constexpr (requires { line.has_factors(); }) {
            if (line.has_factors())
              for_each_point(io, at, layout().natural, io.padding,
                             [&](unsigned point, Value& value)
                                 KEEL_LAMBDA { value = line.on_read(point, value); });
          }
          return;
        }
      }
      KEEL_NO_UNROLL
      for (unsigned first = at.rank; first < io.points; first += kLoads * step) {
        Value values[kLoads];
        KEEL_UNROLL
        for (unsigned i = 0; i < kLoads; ++i) {
          const unsigned point = first + i * step;
          values[i] = point < io.padding ? line.read(point) : Value{};
        }
        KEEL_UNROLL
        for (unsigned i = 0; i < kLoads; ++i) {
          const unsigned point = first + i * step;
          if (point < io.points)
            points[layout().natural(point)] = {values[i].re, values[i].im * sign};
        }
      }
    });
    apply_input_factors(at);
  }

  /// On the points that this thread has loaded.
  KEEL_INLINE void apply_input_factors(Position at) const {
    const Stage& stage = Config::first_stage();
    const GeneralIo& io = layout().load;
    if (!stage.in.onesided && !stage.in.chirp && !stage.in.right_angle) return;
    for_each_point(io, at, layout().natural, io.points,
                   [&](unsigned point, Value& value) KEEL_LAMBDA {
                     value = factors(stage).after_sign(stage.in, point, point < io.padding, value);
                     if (stage.in.right_angle) value = weighted(value, stage, io, point);
                   });
  }

  /// Calls `body` with each of this thread's points below `end`, and with its value.
  template <typename Order, typename Body>
  KEEL_INLINE void for_each_point(const GeneralIo& io, Position at, const Order order, unsigned end,
                                  const Body& body) const {
    const unsigned step = io.ranks.value();
    Value* const points = line_of(at.fft);
    KEEL_UNROLL_2
    for (unsigned point = at.rank; point < end; point += step) {
      body(point, points[order(point)]);
    }
  }

  template <typename Spectral>
  KEEL_INLINE void store_spectrum(const Spectral& spectral) const {
    const Position at = layout().load.position(threadIdx.x);
    if (at.fft >= Config::first_stage().ffts_per_block) return;
    spectral.with_spectrum_line(at, [&](const auto& line) KEEL_LAMBDA {
      for_each_point(layout().load, at, layout().bins, layout().bins.points,
                     [&](unsigned bin, Value value)
                         KEEL_LAMBDA { line.write(bin, scales.on_output(value)); });
    });
  }

  template <typename Spectral>
  KEEL_INLINE void apply_spectral(const Spectral& spectral) const {
    const GeneralStage& stage = layout().stages[layout().spectral_stage];
    const GeneralIo& io = layout().load;
    const unsigned points = layout().bins.points;
    const Position at = io.position(threadIdx.x);
    if (at.fft >= Config::first_stage().ffts_per_block) return;
    spectral.with_line(at, [&]<typename Operands>(const Operands& operands) KEEL_LAMBDA {
      if (stage.op == StageOp::spectral) {
        for_each_point(io, at, layout().bins, points, [&](unsigned bin, Value& value) KEEL_LAMBDA {
          if constexpr (requires { &Operands::keep; }) operands.keep(bin, value);
          value = conjugate(spectral.apply(value, operands.read(bin)));
        });
        return;
      }
      KEEL_NO_UNROLL
      for (unsigned k = at.rank; 2 * k <= points; k += io.ranks.value()) {
        GeneralStageRunner<Real>{layout(), stage, tables, shared}.with_pair(
            scales, line_of(at.fft), k, [&](const ConjugatePair<Real>& pair) KEEL_LAMBDA {
              pair.apply(spectral, operands.read(k), operands.read(points - k));
            });
      }
    });
  }

  template <typename Store>
  KEEL_INLINE void store_lines(const Store& store) const {
    const Stage& stage = Config::last_stage();
    const GeneralIo& io = layout().store;
    const Position at = io.position(threadIdx.x);
    if (at.fft >= stage.ffts_per_block) return;
    const auto for_each_result = [&](const auto& body) KEEL_LAMBDA {
      for_each_point(io, at, layout().results, io.padding, body);
    };
    if (stage.out.chirp || stage.out.onesided || stage.out.right_angle) {
      for_each_result([&](unsigned point, Value& value) KEEL_LAMBDA {
        value = factors(stage).on_output(stage.out, point, /*exists=*/true, value);
        if (stage.out.right_angle)
          value = value * weighted(tables[stage.factors + point % io.items], stage, io, point);
      });
    }
    if constexpr (requires { &Store::epilogue; }) {
      for_each_result([&](unsigned point, Value& value)
                          KEEL_LAMBDA { value = store.epilogue(point, scales.on_output(value)); });
    } else if (stage.out.format != Format::shared) {
      store.with_line(at, [&](const auto& line) KEEL_LAMBDA {
        if constexpr (
            requires { line.affine(); } && !requires { &Store::gather; }) {
          if (line.is_affine()) {
            if constexpr (requires { line.has_factors(); }) {
              if (line.has_factors())
                for_each_result([&](unsigned point, Value& value)
                                    KEEL_LAMBDA { value = line.on_write(point, value); });
            }
            return copy_out(line.affine(), &layout(), at.rank, scales, line_of(at.fft));
          }
        }
        for_each_result([&](unsigned point, Value value) KEEL_LAMBDA {
          if constexpr (requires { &Store::gather; }) {
            if (stage.op == StageOp::gather) value = gathered(store, at.fft, point);
          }
          line.write(point, scales.on_output(value));
        });
      });
    }
  }

  template <typename Store>
  KEEL_INLINE Value gathered(const Store& store, unsigned fft, unsigned point) const {
    const auto source = [&](unsigned r) KEEL_LAMBDA {
      return line_of(fft) + layout().results(Config::last_stage().source(point, r).index());
    };
    return store.gather(point, source(0), source(1));
  }
};

}  // namespace keel
