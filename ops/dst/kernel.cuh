// The discrete sine transforms of types 2 and 3, as the DCT of the same type between a load and a
// store that reorder and negate:
//
//   DST-II(x)[k]  = DCT-II((-1)^j x[j])[n - 1 - k]
//   DST-III(x)[k] = (-1)^k DCT-III(x[n - 1 - j])[k]
#pragma once

#include "ops/dct/kernel.cuh"

namespace keel {

/// A line of real values, either reversed or with its odd values negated.
template <typename Config, typename Reals>
struct DstLine {
  using Value = Complex<typename Config::Real>;

  const Reals& reals;
  bool reverses;

  KEEL_INLINE Value read(unsigned index) const {
    return with_sign(index, reals.read(position(index)));
  }
  KEEL_INLINE void write(unsigned index, Value value) const {
    reals.write(position(index), with_sign(index, value));
  }

 private:
  /// The DCT also asks for index n. Reversed, that wraps around and is still past the line's end.
  KEEL_INLINE unsigned position(unsigned index) const {
    KEEL_CONSTEXPR unsigned n = Config::constants().fft_length;
    return reverses ? n - 1 - index : index;
  }
  KEEL_INLINE Value with_sign(unsigned index, Value value) const {
    return {!reverses && index % 2 == 1 ? -value.re : value.re, 0};
  }
};

/// The real values that the DCT's load reads.
template <typename Config>
struct DstSource {
  const FftParams& params;

  template <typename Body>
  KEEL_INLINE void with_line(Position at, const Body& body) const {
    KEEL_CONSTEXPR bool reverses = Config::constants().type == 3;
    StridedLoad<Config, /*AsReals=*/true>{params}.with_line(
        at, [&]<typename Reals>(const Reals& reals) KEEL_LAMBDA {
          body(DstLine<Config, Reals>{reals, reverses});
        });
  }

  KEEL_INLINE void prefetch(unsigned thread) const { StridedLoad<Config>{params}.prefetch(thread); }
};

/// The real values that the DCT's store writes.
template <typename Config>
struct DstSink {
  const FftParams& params;

  template <typename Body>
  KEEL_INLINE void with_line(Position at, const Body& body) const {
    KEEL_CONSTEXPR bool reverses = Config::constants().type == 2;
    StridedStore<Config, /*AsReals=*/true>{params}.with_line(
        at, [&]<typename Reals>(const Reals& reals) KEEL_LAMBDA {
          body(DstLine<Config, Reals>{reals, reverses});
        });
  }
};

template <typename Config>
struct DstStore : DctStore<Config, DstSink<Config>> {
  using Value = Complex<typename Config::Real>;

  /// Type 3's gathered pairs bypass the DstSink, so their odd values are negated here.
  KEEL_INLINE Value gather(unsigned pair, const Value* even, const Value* odd) const {
    return conjugate(DctStore<Config, DstSink<Config>>::gather(pair, even, odd));
  }
};

template <typename Config>
struct DstKernel {
  using Params = DctParams;
  using Value = Complex<typename Config::Real>;

  KEEL_INLINE static void run(const Params& params, const Value* tables, Value* shared) {
    KEEL_CONSTEXPR unsigned phases = Config::constants().phases;
    BlockFft<Config>{params.fft, tables, shared}.run(
        DctLoad<Config, DstSource<Config>>{params, tables + phases},
        DstStore<Config>{{params, tables + phases}});
  }
};

}  // namespace keel
