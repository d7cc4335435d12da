// A block of a signal on its way to a convolution and back, by overlap-save.
//
// A real block of 2n samples is folded into n points: its second half gives their imaginary parts.
// With a quarter of a turn spread over the points, their cyclic convolution is the block's
// negacyclic one. That differs only in what wraps around, which is dropped, and it needs no step to
// untangle a half spectrum. On the way there, that turn only moves each bin by a quarter of a bin,
// so the roots of the joins make it at no cost.
#pragma once

#include "arguments.cuh"
#include "butterfly.cuh"
#include "complex.cuh"
#include "memory.cuh"

namespace keel {

/// Times the part of the quarter turn that depends on a point's place in a butterfly, whose radix
/// is a power of two.
template <typename Real>
KEEL_INLINE Complex<Real> with_fold_twist(Complex<Real> value, unsigned r, unsigned radix) {
  // Not static, for NVRTC 13.0 would leave it as zeros.
  constexpr Roots<Real, 4 * kLargestRadix, kLargestRadix> roots;
  return r == 0 ? value : value * roots.values[r * (kLargestRadix / radix)];
}

/// Only the samples from `begin` to `end` are in memory. The others read as zero.
template <typename Stored, typename Real>
struct SignalBlock {
  bool is_complex;
  unsigned points;
  Stored* data;  ///< Where sample 0 would be.
  int begin;
  int end;
  bool has_second_half = true;

  KEEL_INLINE bool is_empty() const { return begin == end; }

  /// Calls `body` with itself. Where one real block holds a whole row, the second half is often
  /// only padding, and then has none of its work.
  template <typename Body>
  KEEL_INLINE void lend_to(const Body& body) const {
    if (!is_complex && end <= static_cast<int>(points)) {
      body(SignalBlock{is_complex, points, data, begin, end, false});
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

/// The block whose sample 0 is at `first` in a lane's row, as far as the row and the bounds allow.
template <typename Stored, typename Real>
KEEL_INLINE SignalBlock<Stored, Real> block_at(const Addressing& addressing, const Side& side,
                                               const Step& step, unsigned lane, int first,
                                               int begin, int end) {
  const int size = lane < addressing.lanes ? static_cast<int>(side.sizes[0]) : 0;
  if (begin < -first) begin = -first;
  if (end > size - first) end = size - first;
  if (end < begin) end = begin;
  const long long offset = lane_offset(addressing, side, lane) + first;
  return {step.fusion.complex, step.points,
          static_cast<Stored*>(side.data) + offset * step.fusion.width(), begin, end};
}

template <typename Stored, typename Real>
KEEL_INLINE SignalBlock<Stored, Real> input_block(const Addressing& addressing, const Step& step,
                                                  unsigned lane) {
  const Cutting& cutting = addressing.cutting;
  const int first = cutting.origin + static_cast<int>(lane % cutting.pieces) * cutting.hop +
                    static_cast<int>(lane / cutting.pieces % cutting.parts) * cutting.part_hop;
  return block_at<Stored, Real>(addressing, addressing.input, step, lane, first, 0, cutting.taken);
}

template <typename Stored, typename Real>
KEEL_INLINE SignalBlock<Stored, Real> output_block(const Addressing& addressing, const Step& step,
                                                   unsigned lane) {
  const Cutting& cutting = addressing.cutting;
  const int first = static_cast<int>(lane % cutting.pieces) * cutting.hop - cutting.dropped;
  return block_at<Stored, Real>(addressing, addressing.output, step, lane, first, cutting.dropped,
                                cutting.dropped + cutting.hop);
}

}  // namespace keel
