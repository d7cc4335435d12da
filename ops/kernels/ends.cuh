// What each role finds at the two ends of its transform.
#pragma once

#include "convolution.cuh"
#include "cosine.cuh"
#include "frames.cuh"
#include "memory.cuh"
#include "power.cuh"

namespace keel {

/// Each function calls its `body` with something that reads, or writes, the points of one line.
template <typename Given, typename Real>
struct Ends {
  const Addressing& addressing;
  const Gains<Real>& gains;
  const Complex<Real>* tables;
  unsigned lane;
  unsigned line;

  template <typename Stored, typename Body>
  KEEL_INLINE void with_input(const Body& body) const {
    KEEL_FIXED Step step = Given::step;
    if KEEL_FIXED (reads_frames(step.fusion.role)) {
      with_frame<Stored, Real>(addressing, step, lane, body);
    } else if KEEL_FIXED (step.fusion.role == Role::convolution) {
      if (sizeof(Stored) != sizeof(Real) && addressing.cutting.reads_wide) {
        input_block<Real, Real>(addressing, step, lane).lend_to(body);
      } else {
        input_block<Stored, Real>(addressing, step, lane).lend_to(body);
      }
    } else if KEEL_FIXED (is_cosine(step.fusion.role)) {
      with_cosines<Stored>(addressing.input, step.from, gains.input_edge, body);
    } else {
      with_memory_line<Stored, Real>(addressing, addressing.input, step, step.from, lane, line,
                                     body);
    }
  }

  template <typename Stored, typename Body>
  KEEL_INLINE void with_output(const Body& body) const {
    KEEL_FIXED Step step = Given::step;
    if KEEL_FIXED (step.fusion.role == Role::convolution) {
      output_block<Stored, Real>(addressing, step, lane).lend_to(body);
    } else if KEEL_FIXED (is_cosine(step.fusion.role) && step.work != Work::interleave) {
      with_cosines<Stored>(addressing.output, step.to, gains.output_edge, body);
    } else {
      End end = step.to;
      if (step.fusion.role == Role::spectrogram) end.place = Place::real;
      with_memory_line<Stored, Real>(addressing, addressing.output, step, end, lane, line, body);
    }
  }

  /// A scaled point as it is stored.
  KEEL_INLINE Complex<Real> result(Complex<Real> value) const {
    KEEL_FIXED Fusion fusion = Given::step.fusion;
    if KEEL_FIXED (fusion.role == Role::spectrogram)
      value = {power_of(fusion.law, gains, value), 0};
    return value;
  }

  /// A lane past the last gets the first's, which it may read.
  template <typename Factor>
  KEEL_INLINE Factor* factors() const {
    return static_cast<Factor*>(addressing.factors.data) +
           lane_offset(addressing, addressing.factors, lane < addressing.lanes ? lane : 0);
  }

 private:
  template <typename Stored, typename Body>
  KEEL_INLINE void with_cosines(const Side& side, End end, Real edge_gain, const Body& body) const {
    KEEL_FIXED Step step = Given::step;
    end.place = Place::real;
    with_memory_line<
        Stored, Real>(addressing, side, step, end, lane, line, [&](const auto& reals) KEEL_LAMBDA {
      body(CosineLine<Stored, Real>{step.fusion, reals, tables + step.fusion.phases, edge_gain});
    });
  }
};

}  // namespace keel
