// Convolution by overlap-save: each segment of a row is loaded, transformed, multiplied by the
// filter's spectrum, transformed back and stored, all in one kernel.
//
// A real segment of 2n samples becomes n complex points, with its second half as their imaginary
// parts. Their right-angle convolution is the segment's negacyclic one. That differs from the
// cyclic one only in what wraps around, which is discarded, and needs no R2C post-process.
#pragma once

#include "ops/conv/params.cuh"
#include "ops/fft/device/block_fft.cuh"
#include "ops/fft/device/strided.cuh"

namespace keel {

/// A segment of a row. Samples outside [begin, end) read as zero and are not written.
template <typename Stored, typename Real>
struct RowSegment {
  bool is_complex;
  unsigned points;
  Stored* data;  ///< Where sample 0 would be.
  int begin;
  int end;
  bool has_second_half = true;

  /// The segment of FFT number `fft` whose sample 0 is at `first` in its row of `tensor`.
  template <typename Config>
  KEEL_INLINE static RowSegment at(const Batch& batch, const StridedTensor& tensor, unsigned fft,
                                   int first, int begin, int end) {
    KEEL_CONSTEXPR bool is_complex = Config::constants().is_complex;
    KEEL_CONSTEXPR unsigned points = Config::constants().points;
    const int size = fft < batch.size ? static_cast<int>(tensor.sizes[0]) : 0;
    if (begin < -first) begin = -first;
    if (end > size - first) end = size - first;
    if (end < begin) end = begin;
    const long long offset = batch_offset(batch, tensor, fft) + first;
    return {is_complex, points, static_cast<Stored*>(tensor.data) + offset * (is_complex ? 2 : 1),
            begin, end};
  }

  KEEL_INLINE bool is_empty() const { return begin == end; }

  /// Calls `body` with this segment. Where one real segment holds a whole row, its second half is
  /// often only padding, so that case gets code of its own without the second half's accesses.
  template <typename Body>
  KEEL_INLINE void specialize(const Body& body) const {
    if (!is_complex && end <= static_cast<int>(points)) {
      body(RowSegment{is_complex, points, data, begin, end, false});
    } else {
      body(*this);
    }
  }

  KEEL_INLINE Complex<Real> read(unsigned point) const {
    if (is_complex) return widened<Real>(sample<Complex<Stored>>(point));
    return {static_cast<Real>(sample<Stored>(point)),
            has_second_half ? -static_cast<Real>(sample<Stored>(point + points)) : 0};
  }

  KEEL_INLINE void write(unsigned point, Complex<Real> value) const {
    if (is_complex) return set(point, Complex<Stored>{Stored(value.re), Stored(value.im)});
    set(point, Stored(value.re));
    if (has_second_half) set(point + points, Stored(value.im));
  }

 private:
  KEEL_INLINE bool has(int index) const {
    return static_cast<unsigned>(index - begin) < static_cast<unsigned>(end - begin);
  }
  template <typename Sample>
  KEEL_INLINE Sample sample(unsigned index) const {
    const auto at = static_cast<int>(index);
    return has(at) ? reinterpret_cast<const Sample*>(data)[at] : Sample{};
  }
  template <typename Sample>
  KEEL_INLINE void set(unsigned index, Sample value) const {
    const auto at = static_cast<int>(index);
    if (has(at)) reinterpret_cast<Sample*>(data)[at] = value;
  }
};

template <typename Config>
struct SegmentLoad {
  using Input = typename Config::Input;
  using Real = typename Config::Real;

  const ConvParams& params;
  int later = 0;  ///< How many segments it is past the FFT's own.

  template <typename Stored = Input>
  KEEL_INLINE RowSegment<Stored, Real> segment(unsigned fft) const {
    const int first =
        params.origin + (static_cast<int>(fft % params.segments) + later) * params.hop +
        static_cast<int>(fft / params.segments % params.partitions) * params.partition_hop;
    return RowSegment<Stored, Real>::template at<Config>(params.fft.batch, params.fft.input, fft,
                                                         first, 0, params.segment_samples);
  }

  template <typename Body>
  KEEL_INLINE void with_segment(unsigned fft, const Body& body) const {
    if constexpr (sizeof(Input) != sizeof(Real)) {
      bool is_wide = params.input_is_wide;
      if constexpr (requires { Input::is_narrow(); }) is_wide = is_wide || !Input::is_narrow();
      if (is_wide) return body(segment<Real>(fft));
    }
    body(segment(fft));
  }

  template <typename Body>
  KEEL_INLINE void with_line(Position at, const Body& body) const {
    with_segment(batch_index<Config>(at),
                 [&](const auto& segment) KEEL_LAMBDA { segment.specialize(body); });
  }
};

template <typename Config>
struct SegmentStore {
  const ConvParams& params;
  int later = 0;  ///< As in SegmentLoad.

  template <typename Body>
  KEEL_INLINE void with_segment(unsigned fft, const Body& body) const {
    const int first =
        (static_cast<int>(fft % params.segments) + later) * params.hop - params.discarded;
    with_stored_type<typename Config::Output>([&]<typename Stored>(Stored* /*type*/) KEEL_LAMBDA {
      body(RowSegment<Stored, typename Config::Real>::template at<Config>(
          params.fft.batch, params.fft.output, fft, first, params.discarded,
          params.discarded + params.hop));
    });
  }

  template <typename Body>
  KEEL_INLINE void with_line(Position at, const Body& body) const {
    with_segment(batch_index<Config>(at),
                 [&](const auto& segment) KEEL_LAMBDA { segment.specialize(body); });
  }
};

/// The spectral functor: it multiplies by a filter's spectrum or, in the launch that transforms
/// the filters, stores that spectrum. One compilation then serves both launches.
template <typename Config>
struct FilterProduct {
  using Value = Complex<typename Config::Real>;

  const ConvParams& params;

  /// An FFT past the end of the batch reads the first one's filter, and stores nothing later.
  template <typename Body>
  KEEL_INLINE void with_line(Position at, const Body& body) const {
    const unsigned fft = batch_index<Config>(at);
    body(spectrum(fft < params.fft.batch.size ? fft : 0));
  }
  KEEL_INLINE Value apply(Value bin, Value filter) const { return bin * filter; }

  KEEL_INLINE bool takes_spectrum() const { return params.transforms_filters; }
  template <typename Body>
  KEEL_INLINE void with_spectrum_line(Position at, const Body& body) const {
    const unsigned fft = batch_index<Config>(at);
    if (fft < params.fft.batch.size) body(spectrum(fft));
  }

  KEEL_INLINE DenseLine<Value> spectrum(unsigned fft) const {
    return {static_cast<Value*>(params.spectra.data) +
            batch_offset(params.fft.batch, params.spectra, fft)};
  }
};

template <typename Config>
struct ConvKernel {
  using Params = ConvParams;
  using Value = Complex<typename Config::Real>;

  KEEL_INLINE static void run(const Params& params, const Value* tables, Value* shared) {
    const SegmentLoad<Config> load{params};
    const SegmentStore<Config> store{params};
    // The later partitions of a long filter meet only zeros in the first segments of a row.
    if KEEL_CONSTEXPR (Config::first_stage().ffts_per_block == 1) {
      if (load.segment(blockIdx.x).is_empty()) return store_zeros(store);
    }
    BlockFft<Config>{params.fft, tables, shared}.run(load, FilterProduct<Config>{params}, store);
  }

 private:
  KEEL_INLINE static void store_zeros(const SegmentStore<Config>& store) {
    store.with_segment(blockIdx.x, [](const auto& results) KEEL_LAMBDA {
      KEEL_CONSTEXPR unsigned points = Config::first_stage().points;
      KEEL_NO_UNROLL
      for (unsigned point = threadIdx.x; point < points; point += Config::threads()) {
        results.write(point, {});
      }
    });
  }
};

}  // namespace keel
