// A complex FFT that reads or writes only the frequencies around zero, from the lowest negative
// one. A strided line pads and crops at its end, so it is rotated to put the others there.
#pragma once

#include "ops/fft/device/block_fft.cuh"
#include "ops/fft/device/strided.cuh"
#include "ops/modes/params.cuh"

namespace keel {

template <typename Line>
struct RotatedLine {
  const Line& line;
  Rotation rotation;

  KEEL_INLINE auto read(unsigned point) const { return line.read(rotation.place_of(point)); }
  template <typename Value>
  KEEL_INLINE void write(unsigned point, Value value) const {
    line.write(rotation.place_of(point), value);
  }
};

/// A StridedLoad or a StridedStore, with its lines rotated.
template <typename Strided>
struct Rotated {
  Strided strided;
  Rotation rotation;

  template <typename Body>
  KEEL_INLINE void with_line(Position at, const Body& body) const {
    strided.with_line(at, [&]<typename Line>(const Line& line) KEEL_LAMBDA {
      body(RotatedLine<Line>{line, rotation});
    });
  }
};

template <typename Config>
struct ModesKernel {
  using Params = ModesParams;
  using Value = Complex<typename Config::Real>;

  KEEL_INLINE static void run(const Params& params, const Value* tables, Value* shared) {
    BlockFft<Config>{params.fft, tables, shared}.run(
        Rotated<StridedLoad<Config>>{{params.fft}, params.input},
        Rotated<StridedStore<Config>>{{params.fft}, params.output});
  }
};

}  // namespace keel
