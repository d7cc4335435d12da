// The description of a block FFT that the planner writes and the kernel is compiled with.
//
// A thread block computes a few FFTs of the batch, each of a *line* (1-D) or a *plane* (2-D). It
// does so in *stages*. A stage works along one axis, on all of the block's lines, and hands its
// results to the next stage through shared memory. Its work is divided into *items*, such as the
// butterflies of one line, which the line's threads take in turn.
#pragma once

namespace keel {

constexpr int kMaxRadix = 32;

enum class StageOp {
  /// A stage of the Stockham FFT: it combines `radix` transforms of length `sub_length` into one,
  /// in natural order. With a radix of 1 it only copies.
  butterfly,
  /// The last butterflies of a forward FFT, the spectral functor, and the first butterflies of the
  /// inverse FFT, all in registers.
  spectral,
  /// The same with the product by the chirp's spectrum, for Bluestein's algorithm.
  bluestein,
  /// The R2C post-process: makes a one-sided spectrum from the FFT of real values packed in pairs.
  r2c_post,
  /// The C2R pre-process, which is the transpose of `r2c_post`.
  c2r_pre,
  /// The R2C post-process, the spectral functor and the C2R pre-process.
  real_spectral,
  /// Has the store build output point i from point i / 2 of the result and from its mirror image.
  /// A store that interleaves the two ends of the result can then write whole sectors.
  gather,
};

/// What neighbouring threads differ in. To coalesce, a stage that touches global memory follows
/// whatever is innermost there.
enum class ThreadMapping { points, lines, ffts };

/// Where a stage finds or leaves a point, and in what form.
enum class Format {
  shared,      ///< A complex value in shared memory.
  complex,     ///< A complex value of the load's or the store's.
  real,        ///< One real value of theirs.
  real_pairs,  ///< Two neighbouring real values of theirs.
};

/// The input or the output of a stage.
struct StageIo {
  Format format = Format::shared;
  bool contiguous = false;  ///< The points of a line are neighbours in global memory.
  bool centered = false;    ///< Point 0 is in the middle of each axis, as after fftshift.
  bool onesided = false;    ///< Only bins up to n / 2 exist, though the FFT is a full complex one.
  bool chirp = false;       ///< Bluestein's algorithm multiplies by the chirp here.
  /// Points past this one are padding, at every length that the kernel serves.
  unsigned last_point = ~0U;
  bool right_angle = false;  ///< The weights of a right-angle convolution are applied here.
  /// Against bank conflicts, shared memory skips `pad` values after every `pad_period`.
  unsigned pad_period = 1;
  unsigned pad = 0;

  constexpr unsigned padded(unsigned point) const { return point + point / pad_period * pad; }
};

/// The index `start + offset` along a line. The offset is a compile-time constant, and the two are
/// padded separately, so that the points of one butterfly share one computed address.
struct Point {
  unsigned start;
  unsigned offset;

  constexpr unsigned index() const { return start + offset; }
};

/// Where a thread works in its block, during one stage.
struct Position {
  unsigned fft;   ///< Among the block's FFTs.
  unsigned line;  ///< In that FFT's plane, and zero for a 1-D FFT.
  unsigned rank;  ///< Among that line's threads.
};

/// Where a stage's twiddles are in the kernel's tables.
struct Twiddles {
  unsigned start = 0;
  /// In a four-step FFT, the length of the transforms that earlier passes have finished. Each line
  /// continues one bin of those, which is its *column*, and the twiddles depend on that.
  unsigned columns = 1;
  /// If not zero, a twiddle is the product of that of column 0 and a factor from here.
  unsigned column_factors = 0;
};

struct Stage {
  StageOp op = StageOp::butterfly;
  int axis = 0;             ///< 0 or 1.
  unsigned points = 1;      ///< The length of the complex FFT along that axis.
  unsigned radix = 1;       ///< The points in one item.
  unsigned sub_length = 1;  ///< The length of the transforms that earlier stages have finished.
  /// An op on conjugate pairs shares this stage with the butterflies next to it, which saves a trip
  /// through shared memory. See mirrored_butterflies.cuh. The radix and the items are even.
  bool mirrored = false;

  unsigned ffts_per_block = 1;
  unsigned lines_per_fft = 1;
  unsigned threads_per_line = 1;
  ThreadMapping mapping = ThreadMapping::points;
  unsigned interleaved = 1;  ///< Ahead of points or lines, neighbours differ in this many FFTs.

  StageIo in;
  StageIo out;
  /// Strides in shared memory.
  unsigned fft_pitch = 0;
  unsigned line_pitch = 0;
  unsigned point_pitch = 0;

  Twiddles twiddles;
  /// Where its other factors start in the tables: a chirp or its spectrum, weights, or the
  /// twiddles of conjugate pairs.
  unsigned factors = 0;
  bool prefetches = false;         ///< It calls the load's `prefetch`.
  bool preloads_twiddles = false;  ///< It loads them before its first barrier.
  bool in_loop = false;            ///< See `Fusion::in_loop`.
  bool loads_shared = false;       ///< See `Fusion::loads_shared`.

  /// Whether it works on conjugate pairs: points k and `points` - k.
  constexpr bool has_pairs() const {
    return op == StageOp::r2c_post || op == StageOp::c2r_pre || op == StageOp::real_spectral;
  }
  /// Whether each item is such a pair, and not a butterfly.
  constexpr bool is_pairwise() const { return has_pairs() && !mirrored; }
  /// Whether it calls the spectral functor.
  constexpr bool is_spectral() const {
    return op == StageOp::spectral || op == StageOp::real_spectral;
  }
  /// Whether each item goes through a forward and an inverse butterfly.
  constexpr bool has_two_butterflies() const {
    return op == StageOp::spectral || op == StageOp::bluestein ||
           (op == StageOp::real_spectral && mirrored);
  }
  /// Whether it multiplies its points by twiddles before their butterfly.
  constexpr bool is_twiddled() const {
    return !is_pairwise() && radix > 1 && sub_length * twiddles.columns > 1;
  }
  constexpr unsigned items() const { return is_pairwise() ? points / 2 + 1 : points / radix; }
  /// What a line's threads take in turn: its items, or two at a time.
  constexpr unsigned tasks() const { return mirrored ? items() / 2 : items(); }
  constexpr unsigned tasks_per_thread() const {
    return (tasks() + threads_per_line - 1) / threads_per_line;
  }
  constexpr unsigned values_per_task() const { return mirrored ? 2 * radix : radix; }
  constexpr unsigned values_per_thread() const { return tasks_per_thread() * values_per_task(); }
  /// The threads that take part. The block may have more.
  constexpr unsigned threads() const { return ffts_per_block * lines_per_fft * threads_per_line; }

  constexpr Position position(unsigned thread) const {
    const unsigned ranks = threads_per_line;
    const unsigned lines = lines_per_fft;
    const unsigned ffts = ffts_per_block;
    if (mapping == ThreadMapping::ffts)
      return {thread % ffts, thread / (ffts * ranks), thread / ffts % ranks};
    const unsigned rest = thread / interleaved;
    const unsigned fft = rest / (ranks * lines) * interleaved + thread % interleaved;
    if (mapping == ThreadMapping::points) return {fft, rest / ranks % lines, rest % ranks};
    return {fft, rest % lines, rest / lines % ranks};
  }

  /// The points that it reads or writes there, or zero if the last of them are always padding.
  /// `with_bins` is the op that has a one-sided spectrum at that end.
  constexpr unsigned reach(const StageIo& io, StageOp with_bins) const {
    return io.last_point < points ? 0 : points + (op == with_bins ? 1 : 0);
  }

  /// In a mirrored stage, an item's values r and `radix` - 1 - r are a conjugate pair of bins.
  constexpr Point paired_bin(unsigned item, unsigned r) const {
    return {2 * r < radix ? item : items() - item, r * items()};
  }
  /// The `r`th point that an item reads.
  constexpr Point source(unsigned item, unsigned r) const {
    if (op == StageOp::gather) return {r == 0 ? item / 2 : points - 1 - item / 2, 0};
    if (mirrored && op == StageOp::c2r_pre) return paired_bin(item, r);
    if (!is_pairwise()) return {item, r * items()};
    return {r == 0 || (op != StageOp::c2r_pre && item == 0) ? item : points - item, 0};
  }
  /// The `r`th point that an item writes.
  constexpr Point target(unsigned item, unsigned r) const {
    if (is_pairwise()) return {r == 0 ? item : points - item, 0};
    if (mirrored && op == StageOp::r2c_post) return paired_bin(item, r);
    if (has_two_butterflies()) return {item * radix, r};
    if (sub_length == items()) return {item, r * sub_length};
    return {item / sub_length * (sub_length * radix) + item % sub_length, r * sub_length};
  }

  constexpr unsigned shared_index(const StageIo& io, Position at, Point point) const {
    return at.fft * fft_pitch + at.line * line_pitch + io.padded(point.start) * point_pitch +
           io.padded(point.offset) * point_pitch;
  }

  /// The same for the first stage's points, where a cluster's other blocks leave them so that
  /// neighbouring threads read neighbours.
  constexpr unsigned received_index(unsigned fft, unsigned point) const {
    return mapping == ThreadMapping::ffts ? point * ffts_per_block + fft
                                          : fft * (points + 1) + point;
  }

  constexpr bool syncs_before_read() const { return in.format == Format::shared; }
  constexpr bool syncs_before_write() const {
    // In a loop, other threads may still be reading the results of the iteration before.
    if (!syncs_before_read()) return in_loop || loads_shared;
    const bool is_in_place = is_pairwise() || op == StageOp::r2c_post ||
                             (op == StageOp::butterfly && sub_length == items());
    return out.format == Format::shared && !(is_in_place && in.pad == out.pad);
  }
};

}  // namespace keel
