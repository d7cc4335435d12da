// Overlap-add without atomics.
//
// A block takes a run of one row's frames, a few in each iteration of its loop. Sums that later
// frames will add to are carried in shared memory. A run starts early, with the frames that reach
// into its first sample. So each sample is written once, and is summed in the order of its frames
// however the row is divided among blocks.
#pragma once

#include "ops/fft/device/block_fft.cuh"
#include "ops/fft/device/strided.cuh"
#include "ops/stft/params.cuh"

namespace keel {

/// The frames of one block in one iteration. Hop number f is the samples from the start of frame f
/// to the start of the next.
template <typename Config>
struct FrameGroup {
  KEEL_INLINE FrameGroup(const StftParams& params, unsigned iteration)
      : row(blockIdx.x / params.blocks_per_row) {
    KEEL_CONSTEXPR unsigned frames = Config::first_stage().ffts_per_block;
    KEEL_CONSTEXPR unsigned early = Config::constants().overlap() - 1;
    first_hop =
        static_cast<int>(blockIdx.x % params.blocks_per_row * (params.iterations * frames - early));
    first_frame = first_hop + static_cast<int>(iteration * frames - early);
  }

  /// The batch index of the group's frame `i`. It is past the last for a frame that the row lacks.
  KEEL_INLINE unsigned batch_index(const StftParams& params, unsigned i) const {
    const unsigned frame = first_frame + i;
    const unsigned frames = params.frames.value();
    return frame < frames ? row * frames + frame : params.fft.batch.size;
  }

  unsigned row;
  int first_hop;    ///< The first that the block writes, in any iteration.
  int first_frame;  ///< Of this iteration.
};

/// Adds the windowed frames that one iteration has left in shared memory. A *column* is the real
/// values at one offset in every hop. No thread touches another's sums.
template <typename Config, typename Stored>
struct OverlapAdder {
  using Real = typename Config::Real;

  const StftParams& params;
  const BlockFft<Config>& fft;
  FrameGroup<Config> group;
  bool has_carry;

  /// `thread` is one of those of the FFT's last stage.
  KEEL_INLINE void add(unsigned thread) const {
    KEEL_CONSTEXPR Stage stage = Config::last_stage();
    KEEL_CONSTEXPR StftConstants stft = Config::constants();
    KEEL_CONSTEXPR unsigned columns = stft.hop * stft.reals_per_sample();
    KEEL_CONSTEXPR unsigned sharing = threads_per_column(stage, columns);
    const bool needs_no_checks = is_inside();
    Stored* const row =
        static_cast<Stored*>(params.fft.output.data) +
        batch_offset(params.fft.batch, params.fft.output, group.row * params.frames.value()) *
            stft.reals_per_sample();
    KEEL_NO_UNROLL
    for (unsigned task = thread; task < columns * sharing; task += stage.threads()) {
      const unsigned column = sharing == 1 ? task : task % columns;
      const unsigned first = sharing == 1 ? 0 : task / columns;
      if (needs_no_checks) {
        Stored* const output = row + first_sample() * stft.reals_per_sample() + column;
        const Real scale = inverse_envelope(group.first_frame, column, false);
        KEEL_UNROLL_16
        for (unsigned i = 0; i < stage.ffts_per_block / sharing; ++i) {
          const unsigned hop = first + i * sharing;
          const Real value = sum(hop, column) * scale;
          if (hop + 1 >= stft.overlap() || is_own(hop)) output[hop * columns] = Stored(value);
        }
      } else {
        KEEL_NO_UNROLL
        for (unsigned hop = first; hop < stage.ffts_per_block; hop += sharing) {
          write_checked(row, hop, column);
        }
      }
      KEEL_UNROLL_16
      for (unsigned hop = first; hop + 1 < stft.overlap(); hop += sharing) {
        carried(hop, column) = sum(stage.ffts_per_block + hop, column);
      }
    }
  }

 private:
  /// Where a hop has too few columns to keep a block busy, several threads take a column's hops in
  /// turn. Their number divides the frames of a group, so a carried sum stays with its thread.
  static constexpr unsigned threads_per_column(const Stage& stage, unsigned columns) {
    unsigned count = stage.threads() / columns;
    while (count > 1 && stage.ffts_per_block % count != 0) --count;
    return count == 0 ? 1 : count;
  }

  KEEL_INLINE long long first_sample() const {
    KEEL_CONSTEXPR long long hop = Config::constants().hop;
    return params.origin + group.first_frame * hop;
  }

  /// The hops that a run starts early with are another block's to write.
  KEEL_INLINE bool is_own(unsigned hop) const {
    return group.first_frame + static_cast<int>(hop) >= group.first_hop;
  }

  /// Whether every hop of the group that is the block's own lies in the signal, and has all of its
  /// frames.
  KEEL_INLINE bool is_inside() const {
    KEEL_CONSTEXPR StftConstants stft = Config::constants();
    KEEL_CONSTEXPR int frames = Config::last_stage().ffts_per_block;
    const int first = group.first_frame > group.first_hop ? group.first_frame : group.first_hop;
    return first + 1U >= stft.overlap() && params.origin + 1LL * first * stft.hop >= 0 &&
           group.first_frame + frames <= static_cast<int>(params.frames.value()) &&
           first_sample() + 1LL * frames * stft.hop <= params.fft.output.sizes[0];
  }

  KEEL_INLINE Real& carried(unsigned hop, unsigned column) const {
    KEEL_CONSTEXPR StftConstants stft = Config::constants();
    Real* const sums = reinterpret_cast<Real*>(fft.shared + stft.carry);
    return sums[hop * stft.hop * stft.reals_per_sample() + column];
  }

  /// `hop` counts from the group's first.
  KEEL_INLINE Real sum(unsigned hop, unsigned column) const {
    KEEL_CONSTEXPR Stage stage = Config::last_stage();
    KEEL_CONSTEXPR StftConstants stft = Config::constants();
    KEEL_CONSTEXPR unsigned overlap = stft.overlap();
    KEEL_CONSTEXPR unsigned terms = overlap < stage.ffts_per_block ? overlap : stage.ffts_per_block;
    KEEL_CONSTEXPR unsigned stride = stft.packed || stft.is_complex ? 1 : 2;
    Real total = has_carry && hop + 1 < overlap ? carried(hop, column) : 0;
    const unsigned earliest = hop < overlap ? 0 : hop + 1 - overlap;
    KEEL_UNROLL_16
    for (unsigned i = 0; i < terms; ++i) {
      const unsigned frame = earliest + i;
      const unsigned at = (hop - frame) * stft.hop * stft.reals_per_sample() + column;
      if (frame <= hop && frame < stage.ffts_per_block && is_in_frame(hop - frame, column)) {
        total += fft.result_part(frame, at * stride);
      }
    }
    return total;
  }

  KEEL_INLINE static bool is_in_frame(unsigned hops_in, unsigned column) {
    KEEL_CONSTEXPR StftConstants stft = Config::constants();
    return (hops_in + 1) * stft.hop <= stft.n_fft ||
           hops_in * stft.hop + column / stft.reals_per_sample() < stft.n_fft;
  }

  /// One over the sum of the squared windows at a sample, or 1 if the call does not normalize.
  KEEL_INLINE Real inverse_envelope(int hop, unsigned column, bool may_lack_frames) const {
    KEEL_CONSTEXPR StftConstants stft = Config::constants();
    if (stft.mode != StftMode::synthesis || !params.normalizes) return 1;
    const auto* const window = static_cast<const Real*>(params.window);
    Real envelope = 0;
    KEEL_UNROLL_16
    for (unsigned back = 0; back < stft.overlap(); ++back) {
      const bool exists = !may_lack_frames || hop - back < params.frames.value();
      if (!exists || !is_in_frame(back, column)) continue;
      const Real weight = window[back * stft.hop + column / stft.reals_per_sample()];
      envelope = fma(weight, weight, envelope);
    }
    return envelope == 0 ? 0 : 1 / envelope;
  }

  KEEL_INLINE void write_checked(Stored* row, unsigned hop, unsigned column) const {
    KEEL_CONSTEXPR StftConstants stft = Config::constants();
    KEEL_CONSTEXPR long long width = stft.reals_per_sample();
    const int hop_in_row = group.first_frame + static_cast<int>(hop);
    if (!is_own(hop)) return;
    const long long at = (first_sample() + 1LL * hop * stft.hop) * width + column;
    const long long size = params.fft.output.sizes[0] * width;
    const long long margin = -params.origin * width;
    const Real value = sum(hop, column) * inverse_envelope(hop_in_row, column, true);
    if (at >= 0 && at < size) {
      row[at] = Stored(value);
    } else if (params.margins != nullptr && at < size + margin) {
      Real* const margins = static_cast<Real*>(params.margins) + 2 * margin * group.row;
      margins[margin + (at < 0 ? at : at - size)] = value;
    }
  }
};

}  // namespace keel
