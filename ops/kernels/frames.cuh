// A frame on its way from a signal: padded, under a window, and never written anywhere.
#pragma once

#include "arguments.cuh"
#include "complex.cuh"
#include "memory.cuh"

namespace keel {

/// Bluestein's method has more points than the frame has samples.
KEEL_INLINE bool is_past_frame(const Step& step, const End& end, unsigned point) {
  return end.chirped && point >= step.fusion.length;
}

template <typename Real>
KEEL_INLINE Complex<Real> windowed(const Fusion& fusion, const Cutting& cutting, unsigned point,
                                   Complex<Real> value) {
  if (!fusion.packed) return value * static_cast<const Real*>(cutting.window)[point];
  const Complex<Real> pair = static_cast<const Complex<Real>*>(cutting.window)[point];
  return {value.re * pair.re, value.im * pair.im};
}

template <typename Stored, typename Real>
struct Frame {
  const Step& step;
  const Cutting& cutting;
  const Stored* row;
  int first;      ///< The sample that it starts at, which is negative in the padding.
  unsigned size;  ///< Of the row.
  bool is_inside;
  bool is_aligned;  ///< So that a pair of real samples is one load.

  KEEL_INLINE Complex<Real> read(unsigned point) const {
    if (is_past_frame(step, step.from, point)) return {};
    return windowed(step.fusion, cutting, point, read_bare(static_cast<int>(point)));
  }

 private:
  KEEL_INLINE Complex<Real> read_bare(int point) const {
    if (step.fusion.complex) return widened<Real>(sample<Complex<Stored>>(point));
    if (!step.fusion.packed) return {static_cast<Real>(sample<Stored>(point)), 0};
    if (is_aligned)
      return widened<Real>(reinterpret_cast<const Complex<Stored>*>(row + first)[point]);
    return widened<Real>(Complex<Stored>{sample<Stored>(2 * point), sample<Stored>(2 * point + 1)});
  }

  template <typename Sample>
  KEEL_INLINE Sample sample(int index) const {
    const auto* const samples = reinterpret_cast<const Sample*>(row);
    if (is_inside) return (samples + first)[index];
    const auto at =
        static_cast<unsigned>(cutting.padding.source(first + index, static_cast<int>(size)));
    return at < size ? samples[at] : Sample{};
  }
};

/// Calls `body` with a lane's frame, which is all zeros if the lane is past the last.
template <typename Stored, typename Real, typename Body>
KEEL_INLINE void with_frame(const Addressing& addressing, const Step& step, unsigned lane,
                            const Body& body) {
  const Cutting& cutting = addressing.cutting;
  const auto* const row = static_cast<const Stored*>(addressing.input.data) +
                          lane_offset(addressing, addressing.input, lane) * step.fusion.width();
  const int first = cutting.origin + static_cast<int>(lane % cutting.pieces) * cutting.hop;
  const unsigned size = lane < addressing.lanes ? addressing.input.sizes[0] : 0;
  using Line = Frame<Stored, Real>;
  if (first < 0 || first + step.fusion.length > size) {
    body(Line{step, cutting, row, first, size, false, false});
  } else if (step.fusion.packed && is_aligned_for_pairs(row + first)) {
    body(Line{step, cutting, row, first, size, true, true});
  } else {
    body(Line{step, cutting, row, first, size, true, false});
  }
}

}  // namespace keel
