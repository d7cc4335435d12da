// Adds overlapping frames into a signal, without atomics.
//
// A block takes a *run* of one row's frames, a few lanes in each of its rounds. Sums that later
// frames will add to wait in shared memory. A run starts early, with the frames that reach into its
// first sample. So each sample is written once, and is summed in the order of its frames however
// the row is shared out.
#pragma once

#include "arguments.cuh"
#include "complex.cuh"
#include "memory.cuh"

namespace keel {

/// A block's place in one round. Hop number f is the samples from frame f's start to the next's.
struct Run {
  KEEL_INLINE Run(const Cutting& cutting, const Step& step, unsigned block, unsigned round)
      : row(block / cutting.runs) {
    const unsigned early = step.fusion.overlap() - 1;
    first_hop = static_cast<int>(block % cutting.runs * (cutting.rounds * step.lanes - early));
    first_frame = first_hop + static_cast<int>(round * step.lanes - early);
  }

  /// In the whole batch. It is past the last for a frame that the row does not have.
  KEEL_INLINE unsigned lane(const Addressing& addressing, unsigned lane_in_block) const {
    const unsigned frame = first_frame + lane_in_block;
    const unsigned frames = addressing.cutting.pieces.value();
    return frame < frames ? row * frames + frame : addressing.lanes;
  }

  unsigned row;
  int first_hop;    ///< That the run writes.
  int first_frame;  ///< Of this round.
};

/// How many threads share a column, where a hop has too few to keep a block busy. They take its
/// hops in turn. It divides the lanes, so that a sum stays with its thread from round to round.
constexpr unsigned threads_in_column(const Step& step) {
  unsigned count = step.threads() / (step.fusion.hop * step.fusion.width());
  while (count > 1 && step.lanes % count != 0) --count;
  return count == 0 ? 1 : count;
}

/// One thread's part in a round. A *column* is the real values at one offset in every hop. No
/// thread touches another's sums.
template <typename Given, typename Stored, typename Real>
struct OverlapAdder {
  const Addressing& addressing;
  Complex<Real>* shared;
  Run run;
  bool has_carry;

  KEEL_INLINE void add(unsigned thread) const {
    KEEL_FIXED Step step = Given::step;
    KEEL_FIXED unsigned columns = step.fusion.hop * step.fusion.width();
    KEEL_FIXED unsigned sharing = threads_in_column(step);
    const bool is_plain = is_inside();
    Stored* const row =
        static_cast<Stored*>(addressing.output.data) +
        lane_offset(addressing, addressing.output, run.row * addressing.cutting.pieces.value()) *
            step.fusion.width();
    KEEL_ROLLED
    for (unsigned task = thread; task < columns * sharing; task += step.threads()) {
      const unsigned column = sharing == 1 ? task : task % columns;
      const unsigned first = sharing == 1 ? 0 : task / columns;
      if (is_plain) {
        Stored* const output = row + first_sample() * step.fusion.width() + column;
        const Real gain = gain_of(run.first_frame, column, false);
        KEEL_UNROLL_SOME
        for (unsigned turn = 0; turn < step.lanes / sharing; ++turn) {
          const unsigned hop = first + turn * sharing;
          output[hop * columns] = Stored(sum(hop, column) * gain);
        }
      } else {
        KEEL_ROLLED
        for (unsigned hop = first; hop < step.lanes; hop += sharing)
          write_anywhere(row, hop, column);
      }
      KEEL_UNROLL_SOME
      for (unsigned hop = first; hop + 1 < step.fusion.overlap(); hop += sharing) {
        carried(hop, column) = sum(step.lanes + hop, column);
      }
    }
  }

 private:
  KEEL_INLINE long long first_sample() const {
    KEEL_FIXED long long hop = Given::step.fusion.hop;
    return addressing.cutting.origin + run.first_frame * hop;
  }

  /// Whether all of the round is the run's to write, lies in the signal, and has all its frames.
  KEEL_INLINE bool is_inside() const {
    KEEL_FIXED Step step = Given::step;
    return run.first_frame >= run.first_hop && run.first_frame + 1U >= step.fusion.overlap() &&
           run.first_frame + step.lanes <= addressing.cutting.pieces.value() &&
           first_sample() >= 0 &&
           first_sample() + 1LL * step.lanes * step.fusion.hop <= addressing.output.sizes[0];
  }

  KEEL_INLINE Real& carried(unsigned hop, unsigned column) const {
    KEEL_FIXED Fusion fusion = Given::step.fusion;
    return reinterpret_cast<Real*>(shared +
                                   fusion.carry)[hop * fusion.hop * fusion.width() + column];
  }

  /// `hop` counts from the round's first.
  KEEL_INLINE Real sum(unsigned hop, unsigned column) const {
    KEEL_FIXED Step step = Given::step;
    KEEL_FIXED Fusion fusion = step.fusion;
    KEEL_FIXED unsigned overlap = fusion.overlap();
    KEEL_FIXED unsigned most = overlap < step.lanes ? overlap : step.lanes;
    KEEL_FIXED unsigned spacing = fusion.packed || fusion.complex ? 1 : 2;
    Real total = has_carry && hop + 1 < overlap ? carried(hop, column) : 0;
    const unsigned earliest = hop < overlap ? 0 : hop + 1 - overlap;
    KEEL_UNROLL_SOME
    for (unsigned turn = 0; turn < most; ++turn) {
      const unsigned lane = earliest + turn;
      const unsigned at = (hop - lane) * fusion.hop * fusion.width() + column;
      if (lane <= hop && lane < step.lanes && is_in_frame(hop - lane, column)) {
        total += reinterpret_cast<const Real*>(shared + lane * step.lane_pitch)[at * spacing];
      }
    }
    return total;
  }

  KEEL_INLINE static bool is_in_frame(unsigned hops_in, unsigned column) {
    KEEL_FIXED Fusion fusion = Given::step.fusion;
    return (hops_in + 1) * fusion.hop <= fusion.length ||
           hops_in * fusion.hop + column / fusion.width() < fusion.length;
  }

  /// What undoes the windows over a sample, if that is asked for.
  KEEL_INLINE Real gain_of(int hop, unsigned column, bool may_lack_frames) const {
    KEEL_FIXED Fusion fusion = Given::step.fusion;
    if (fusion.role != Role::synthesis || !addressing.cutting.normalizes) return 1;
    const auto* const window = static_cast<const Real*>(addressing.cutting.window);
    Real envelope = 0;
    KEEL_UNROLL_SOME
    for (unsigned back = 0; back < fusion.overlap(); ++back) {
      const bool exists = !may_lack_frames || hop - back < addressing.cutting.pieces.value();
      if (!exists || !is_in_frame(back, column)) continue;
      const Real weight = window[back * fusion.hop + column / fusion.width()];
      envelope = fma(weight, weight, envelope);
    }
    return envelope == 0 ? 0 : 1 / envelope;
  }

  KEEL_INLINE void write_anywhere(Stored* row, unsigned hop, unsigned column) const {
    KEEL_FIXED Fusion fusion = Given::step.fusion;
    KEEL_FIXED long long width = fusion.width();
    const int hop_in_row = run.first_frame + static_cast<int>(hop);
    if (hop_in_row < run.first_hop) return;
    const long long at = (first_sample() + 1LL * hop * fusion.hop) * width + column;
    const long long size = addressing.output.sizes[0] * width;
    const long long margin = -addressing.cutting.origin * width;
    const Real value = sum(hop, column) * gain_of(hop_in_row, column, true);
    if (at >= 0 && at < size) {
      row[at] = Stored(value);
    } else if (addressing.cutting.margins != nullptr && at < size + margin) {
      Real* const margins = static_cast<Real*>(addressing.cutting.margins) + 2 * margin * run.row;
      margins[margin + (at < 0 ? at : at - size)] = value;
    }
  }
};

}  // namespace keel
