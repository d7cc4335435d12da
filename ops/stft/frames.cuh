// The load that cuts a signal into padded, windowed frames, which are never written to memory.
#pragma once

#include "ops/fft/device/strided.cuh"
#include "ops/stft/params.cuh"

namespace keel {

/// Bluestein's algorithm has more points than a frame has samples.
template <typename Config>
KEEL_INLINE bool is_past_frame(unsigned point) {
  KEEL_CONSTEXPR bool is_bluestein = Config::first_stage().in.chirp;
  KEEL_CONSTEXPR unsigned n_fft = Config::constants().n_fft;
  return is_bluestein && point >= n_fft;
}

template <typename Config, typename Real>
KEEL_INLINE Complex<Real> windowed(const StftParams& params, unsigned point, Complex<Real> value) {
  KEEL_CONSTEXPR bool packed = Config::constants().packed;
  if (!packed) return value * static_cast<const Real*>(params.window)[point];
  const Complex<Real> pair = static_cast<const Complex<Real>*>(params.window)[point];
  return {value.re * pair.re, value.im * pair.im};
}

template <typename Config, typename Stored>
struct Frame {
  using Real = typename Config::Real;

  const StftParams& params;
  const Stored* row;
  int first;        ///< The sample that it starts at, which is negative in the padding.
  unsigned size;    ///< Of the row.
  bool is_inside;   ///< It touches no padding.
  bool is_aligned;  ///< A pair of real samples can be one load.

  KEEL_INLINE Complex<Real> read(unsigned point) const {
    if (is_past_frame<Config>(point)) return {};
    return windowed<Config>(params, point, read_unwindowed(static_cast<int>(point)));
  }

 private:
  KEEL_INLINE Complex<Real> read_unwindowed(int point) const {
    KEEL_CONSTEXPR StftConstants stft = Config::constants();
    if (stft.is_complex) return widened<Real>(sample<Complex<Stored>>(point));
    if (!stft.packed) return {static_cast<Real>(sample<Stored>(point)), 0};
    if (is_aligned)
      return widened<Real>(reinterpret_cast<const Complex<Stored>*>(row + first)[point]);
    return widened<Real>(Complex<Stored>{sample<Stored>(2 * point), sample<Stored>(2 * point + 1)});
  }

  template <typename Sample>
  KEEL_INLINE Sample sample(int index) const {
    const auto* const samples = reinterpret_cast<const Sample*>(row);
    if (is_inside) return (samples + first)[index];
    const auto at =
        static_cast<unsigned>(params.padding.source(first + index, static_cast<int>(size)));
    return at < size ? samples[at] : Sample{};
  }
};

/// Calls `body` with frame number `fft` of the batch, which is all zeros if it is past the last.
template <typename Config, typename Body>
KEEL_INLINE void with_frame(const StftParams& params, unsigned fft, const Body& body) {
  const StridedTensor& signal = params.fft.input;
  const long long offset = batch_offset(params.fft.batch, signal, fft);
  const int first = params.origin + static_cast<int>(fft % params.frames) * params.hop;
  const unsigned size = fft < params.fft.batch.size ? signal.sizes[0] : 0;
  with_stored_type<typename Config::Input>([&]<typename Stored>(Stored* /*type*/) KEEL_LAMBDA {
    KEEL_CONSTEXPR StftConstants stft = Config::constants();
    const Stored* const row =
        static_cast<const Stored*>(signal.data) + offset * stft.reals_per_sample();
    if (first < 0 || first + stft.n_fft > size) {
      body(Frame<Config, Stored>{params, row, first, size, false, false});
    } else if (stft.packed && is_aligned_for_pairs(row + first)) {
      body(Frame<Config, Stored>{params, row, first, size, true, true});
    } else {
      body(Frame<Config, Stored>{params, row, first, size, true, false});
    }
  });
}

}  // namespace keel
