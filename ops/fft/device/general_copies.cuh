// Copies an AffineLine to or from a general kernel's shared memory. All entries share this code.
#pragma once

#include "ops/common/complex.cuh"
#include "ops/fft/device/affine_line.cuh"
#include "ops/fft/device/general_layout.cuh"
#include "ops/fft/device/params.cuh"

namespace keel {

/// Walks over one thread's points of a line, which are every `ranks`th.
template <typename Stored>
struct LineWalk {
  KEEL_INLINE LineWalk(const AffineLine<Stored>& line, const GeneralIo& io, unsigned rank)
      : at(line.row + (line.first + rank * line.step) * line.stride),
        step(io.ranks.value() * line.step * line.stride),
        reals(end_of(line, io, line.reals)),
        imags(line.is_vector ? reals : end_of(line, io, line.imags)) {
    KEEL_OPAQUE_POINTER(at);
  }

  Stored* at;
  long long step;
  unsigned reals;  ///< The line's points that have a real part.
  unsigned imags;

 private:
  KEEL_INLINE static unsigned end_of(const AffineLine<Stored>& line, const GeneralIo& io,
                                     unsigned row_points) {
    unsigned end = row_points > line.first ? row_points - line.first : 0;
    if (line.step > 1) end = (end + line.step - 1) / line.step;
    if (end > line.points) end = line.points;
    return end < io.padding ? end : io.padding;
  }
};

/// One thread's share of a load, with `sign` on the imaginary parts.
template <typename Stored, typename Real>
KEEL_NO_INLINE void copy_in(AffineLine<Stored> line, const GeneralLayout* layout, unsigned rank,
                            Real sign, Complex<Real>* shared) {
  KEEL_ASSUME_SHARED(layout);
  KEEL_ASSUME_SHARED(shared);
  const unsigned ranks = layout->load.ranks.value();
  const unsigned points = layout->load.points;
  const NaturalOrder natural = layout->natural;
  LineWalk<Stored> walk(line, layout->load, rank);
  const auto copy = [&]<unsigned Loads>(const auto& read) KEEL_LAMBDA {
    KEEL_NO_UNROLL
    for (unsigned first = rank; first < points; first += Loads * ranks) {
      Complex<Stored> values[Loads];
      KEEL_UNROLL
      for (unsigned i = 0; i < Loads; ++i, walk.at += walk.step)
        values[i] = read(first + i * ranks);
      KEEL_UNROLL
      for (unsigned i = 0; i < Loads; ++i) {
        const unsigned point = first + i * ranks;
        const Complex<Real> value = widened<Real>(values[i]);
        if (point < points) shared[natural(point)] = {value.re, value.im * sign};
      }
    }
  };
  if (line.is_vector) {
    copy.template operator()<16>([&](unsigned point) KEEL_LAMBDA {
      return load_read_only(reinterpret_cast<const Complex<Stored>*>(walk.at), point < walk.reals);
    });
  } else {
    copy.template operator()<8>([&](unsigned point) KEEL_LAMBDA {
      return Complex<Stored>{load_read_only(walk.at, point < walk.reals),
                             load_read_only(walk.at + line.imag_offset, point < walk.imags)};
    });
  }
}

/// One thread's share of a store, with the output's scales.
template <typename Stored, typename Real>
KEEL_NO_INLINE void copy_out(AffineLine<Stored> line, const GeneralLayout* layout, unsigned rank,
                             RoundedScales<Real> scales, const Complex<Real>* shared) {
  KEEL_ASSUME_SHARED(layout);
  KEEL_ASSUME_SHARED(shared);
  constexpr unsigned kReads = 4;
  const unsigned ranks = layout->store.ranks.value();
  const PointOrder order = layout->results;
  LineWalk<Stored> walk(line, layout->store, rank);
  const unsigned end = walk.reals;
  const auto copy = [&](const auto& write) KEEL_LAMBDA {
    KEEL_NO_UNROLL
    for (unsigned first = rank; first < end; first += kReads * ranks) {
      Complex<Real> values[kReads];
      KEEL_UNROLL
      for (unsigned i = 0; i < kReads; ++i) {
        const unsigned point = first + i * ranks;
        values[i] = scales.on_output(shared[order(point < end ? point : first)]);
      }
      KEEL_UNROLL
      for (unsigned i = 0; i < kReads; ++i, walk.at += walk.step) {
        write(first + i * ranks, Complex<Stored>{Stored(values[i].re), Stored(values[i].im)});
      }
    }
  };
  if (line.is_vector) {
    copy([&](unsigned point, Complex<Stored> value) KEEL_LAMBDA {
      if (point < walk.reals) *reinterpret_cast<Complex<Stored>*>(walk.at) = value;
    });
  } else {
    copy([&](unsigned point, Complex<Stored> value) KEEL_LAMBDA {
      if (point < walk.reals) *walk.at = value.re;
      if (point < walk.imags) walk.at[line.imag_offset] = value.im;
    });
  }
}

}  // namespace keel
