// The STFT, its inverse, the spectrogram and its gradient, as functors around a block FFT.
#pragma once

#include "ops/fft/device/block_fft.cuh"
#include "ops/stft/frames.cuh"
#include "ops/stft/overlap_add.cuh"
#include "ops/stft/power.cuh"

namespace keel {

/// Loads frames for a kernel that stores their spectra.
template <typename Config>
struct FrameLoad {
  const StftParams& params;

  template <typename Body>
  KEEL_INLINE void with_line(Position at, const Body& body) const {
    with_frame<Config>(params, batch_index<Config>(at), body);
  }
};

/// Stores a power of each bin's magnitude.
template <typename Config>
struct PowerStore {
  using Real = typename Config::Real;

  template <typename Reals>
  struct Line {
    const StftParams& params;
    const Reals& reals;

    KEEL_INLINE void write(unsigned bin, Complex<Real> value) const {
      KEEL_CONSTEXPR PowerMode mode = Config::constants().power;
      reals.write(bin, {power_of(mode, params, value), 0});
    }
  };

  const StftParams& params;

  template <typename Body>
  KEEL_INLINE void with_line(Position at, const Body& body) const {
    KEEL_CONSTEXPR Stage stage = Config::last_stage();
    StageIo io = stage.out;
    io.format = Format::real;
    with_strided_line<typename Config::Output, Real>(
        params.fft.batch, params.fft.output, 0, io, batch_index<Config>(at), at.line,
        reach_of<Config>(stage.reach(io, StageOp::r2c_post)),
        [&]<typename Reals>(const Reals& reals) KEEL_LAMBDA {
          body(Line<Reals>{params, reals});
        });
  }
};

/// Loads one iteration's input for a kernel that overlap-adds: spectra for a synthesis, and frames
/// for a spectrogram's gradient.
template <typename Config>
struct FrameGroupLoad {
  using Input = typename Config::Input;
  using Real = typename Config::Real;

  const StftParams& params;
  unsigned iteration;

  template <typename Body>
  KEEL_INLINE void with_line(Position at, const Body& body) const {
    KEEL_CONSTEXPR Stage stage = Config::first_stage();
    const unsigned fft = FrameGroup<Config>(params, iteration).batch_index(params, at.fft);
    if KEEL_CONSTEXPR (Config::constants().mode == StftMode::synthesis) {
      with_strided_line<Input, Real>(params.fft.batch, params.fft.input, 0, stage.in, fft, at.line,
                                     reach_of<Config>(stage.reach(stage.in, StageOp::c2r_pre)),
                                     body);
    } else {
      with_frame<Config>(params, fft, body);
    }
  }

  /// Prefetches the bins, or their gradient, that the block's next iteration will read.
  KEEL_INLINE void prefetch(unsigned thread) const {
    KEEL_CONSTEXPR Stage stage = Config::first_stage();
    if (iteration + 1 >= params.iterations) return;
    const Position at = stage.position(thread);
    const unsigned fft =
        FrameGroup<Config>(params, iteration).batch_index(params, at.fft + stage.ffts_per_block);
    if KEEL_CONSTEXPR (Config::constants().mode == StftMode::synthesis) {
      prefetch_bins<Complex<Input>>(params.fft.input, fft, params.fft.input.sizes[0], at.rank);
    } else {
      prefetch_bins<Real>(params.gradient, fft, params.gradient.sizes[0] / 2 + 1, at.rank);
    }
  }

 private:
  template <typename Bin>
  KEEL_INLINE void prefetch_bins(const StridedTensor& tensor, unsigned fft, unsigned bins,
                                 unsigned rank) const {
    KEEL_CONSTEXPR unsigned threads = Config::first_stage().threads_per_line;
    if (fft >= params.fft.batch.size || tensor.strides[0] != 1) return;
    prefetch_bytes(
        static_cast<const Bin*>(tensor.data) + batch_offset(params.fft.batch, tensor, fft),
        bins * sizeof(Bin), rank, threads);
  }
};

/// The spectral functor of a spectrogram's gradient: the chain rule through each bin's power.
template <typename Config>
struct PowerGradient {
  static constexpr bool kIsOptional = true;
  using Real = typename Config::Real;

  struct Line {
    const StridedTensor& tensor;
    const Real* gradients;
    bool exists;

    KEEL_INLINE Real read(long long bin) const {
      return exists ? gradients[bin * tensor.strides[0]] : 0;
    }
  };

  const StftParams& params;
  unsigned iteration;

  template <typename Body>
  KEEL_INLINE void with_line(Position at, const Body& body) const {
    const unsigned fft = FrameGroup<Config>(params, iteration).batch_index(params, at.fft);
    const bool exists = fft < params.fft.batch.size;
    const long long offset = batch_offset(params.fft.batch, params.gradient, exists ? fft : 0);
    body(Line{params.gradient, static_cast<const Real*>(params.gradient.data) + offset, exists});
  }

  /// A real FFT and its adjoint have the same scale, so the output's serves the forward FFT too.
  KEEL_INLINE Complex<Real> apply(Complex<Real> bin, Real gradient) const {
    KEEL_CONSTEXPR PowerMode mode = Config::constants().power;
    return power_gradient(mode, params, bin * params.fft.scales.output_real.as<Real>()) * gradient;
  }
};

/// Leaves windowed frames in shared memory, for the OverlapAdder.
template <typename Config>
struct WindowEpilogue {
  using Value = Complex<typename Config::Real>;

  const StftParams& params;

  KEEL_INLINE Value epilogue(unsigned point, Value value) const {
    return is_past_frame<Config>(point) ? value : windowed<Config>(params, point, value);
  }
};

template <typename Config>
struct StftKernel {
  using Params = StftParams;
  using Value = Complex<typename Config::Real>;

  KEEL_INLINE static void run(const Params& params, const Value* tables, Value* shared) {
    KEEL_CONSTEXPR StftMode mode = Config::constants().mode;
    const BlockFft<Config> fft{params.fft, tables, shared};
    if KEEL_CONSTEXPR (mode == StftMode::analysis) {
      fft.run(FrameLoad<Config>{params}, StridedStore<Config>{params.fft});
    } else if KEEL_CONSTEXPR (mode == StftMode::spectrogram) {
      fft.run(FrameLoad<Config>{params}, PowerStore<Config>{params});
    } else {
      for (unsigned iteration = 0; iteration < params.iterations; ++iteration) {
        fft.run(FrameGroupLoad<Config>{params, iteration}, PowerGradient<Config>{params, iteration},
                WindowEpilogue<Config>{params});
        overlap_add(params, fft, iteration);
      }
    }
  }

 private:
  KEEL_INLINE static void overlap_add(const Params& params, const BlockFft<Config>& fft,
                                      unsigned iteration) {
    KEEL_CONSTEXPR unsigned threads = Config::last_stage().threads();
    const unsigned thread = BlockFft<Config>::thread_index();
    __syncthreads();
    if (thread >= threads) return;
    with_stored_type<typename Config::Output>([&]<typename Stored>(Stored* /*type*/) KEEL_LAMBDA {
      OverlapAdder<Config, Stored>{params, fft, {params, iteration}, iteration > 0}.add(thread);
    });
  }
};

}  // namespace keel
