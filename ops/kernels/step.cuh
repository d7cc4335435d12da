// What the planner and the kernels must agree on. Like every file here it includes nothing from
// outside this folder, so that NVRTC needs no toolkit and compiles it quickly.
//
// A kernel makes one pass over memory. Each block takes a few *lanes*, which are members of the
// batch, and each lane is a line or a plane. The kernel is a list of *steps*. Each works along one
// axis, on all the block's *lines*, and hands them to the next through shared memory.
#pragma once

#include "fusion.cuh"

namespace keel {

constexpr int kLargestRadix = 32;

enum class Work {
  /// A stage of Stockham's method: it joins `radix` transforms of length `done` into one, in sorted
  /// order. With a radix of 1 it only copies.
  join,
  /// The middle of a convolution, such as Bluestein's: the last join of one transform, the product
  /// with the filter, and the first join of the transform back.
  convolve,
  /// Makes a half spectrum from the transform of real values that were packed in pairs.
  untangle,
  /// Its transpose, which comes before the transform that gives the pairs.
  tangle,
  /// The middle of a spectrogram's gradient: it untangles, weighs the bins, and tangles.
  reweigh,
  /// Copies a cosine transform's values into their order, so that it writes whole sectors.
  interleave,
  /// Adds the frames that the lanes hold into the signal.
  overlap,
};

/// What neighbouring threads differ in. At either end of a pass it is what is innermost in memory.
enum class Order { points, lines, lanes };

/// Where a step finds a point, or leaves it.
enum class Place {
  shared,
  complex,  ///< In memory, as are the next two.
  real,
  pairs,  ///< Two real values.
};

/// One side of a step: what it reads, or what it writes.
struct End {
  Place place = Place::shared;
  bool contiguous = false;  ///< In memory, the points of a line are neighbours.
  bool centered = false;    ///< In memory, point 0 is in the middle of each axis.
  bool half = false;        ///< It is a half spectrum, though the step is a join of all the points.
  bool chirped = false;     ///< It begins or ends Bluestein's method.
  /// Where it is a column of a long row, the distance between its points. If that row is a half
  /// spectrum, the points past the middle are the conjugates of their mirror images.
  unsigned spacing = 0;
  bool mirrored = false;
  /// Between a long row's passes, each point is turned by a root that differs by lane.
  bool twisted = false;
  bool folded = false;  ///< It is a real convolution's, with a quarter of a turn over its points.
  /// In shared memory, `gap` values are left out after each `period`, against bank conflicts.
  unsigned period = 1;
  unsigned gap = 0;

  constexpr unsigned padded(unsigned point) const { return point + point / period * gap; }
};

/// The point `start + offset`. The offset is a constant, and each is padded alone, so that the
/// points of one butterfly share one computed address.
struct Point {
  unsigned start;
  unsigned offset;

  constexpr unsigned index() const { return start + offset; }
};

/// A thread's line, and its place among that line's threads.
struct Position {
  unsigned lane;
  unsigned line;
  unsigned slot;
};

struct Step {
  Work work = Work::join;
  int axis = 0;  ///< 0 or 1.
  unsigned points = 1;
  unsigned radix = 1;  ///< The points of one item of work.
  unsigned done = 1;

  unsigned lanes = 1;
  unsigned lines = 1;  ///< In each lane.
  unsigned slots = 1;  ///< Threads on each line. They take its items in turn.
  Order order = Order::points;

  End from;
  End to;
  unsigned lane_pitch = 0;
  unsigned line_pitch = 0;
  unsigned point_pitch = 0;

  unsigned roots = 0;  ///< This and the next are where its tables start.
  unsigned factors = 0;
  unsigned row_lanes = 0;   ///< In each long row, if the pass is part of one's transform.
  bool prefetches = false;  ///< What a later block or round will read.
  Fusion fusion;
  bool gives_frames = false;  ///< To the step that adds them.

  constexpr bool is_pairwise() const {
    return work == Work::untangle || work == Work::tangle || work == Work::reweigh;
  }
  constexpr bool is_twisted() const { return from.twisted || to.twisted; }
  /// Whether it multiplies by a spectrum that is given at the launch, or makes one.
  constexpr bool has_filter() const {
    return work == Work::convolve && fusion.role == Role::convolution;
  }
  /// The later parts of a long filter meet nothing but zeros in the first blocks of a row.
  constexpr bool may_have_no_input() const {
    return fusion.role == Role::convolution && lanes == 1 && from.place != Place::shared;
  }
  /// Only a long row has more than one.
  constexpr unsigned columns() const { return row_lanes == 0 ? 1 : row_lanes; }
  constexpr unsigned items() const { return is_pairwise() ? points / 2 + 1 : points / radix; }
  constexpr unsigned turns() const { return (items() + slots - 1) / slots; }
  constexpr unsigned values() const { return turns() * radix; }
  constexpr unsigned threads() const { return lanes * lines * slots; }

  constexpr Position position(unsigned thread) const {
    if (order == Order::points)
      return {thread / (slots * lines), thread / slots % lines, thread % slots};
    if (order == Order::lines)
      return {thread / (slots * lines), thread % lines, thread / lines % slots};
    return {thread % lanes, thread / (lanes * slots), thread / lanes % slots};
  }

  /// The `r`th point that an item reads, and the one that it writes.
  constexpr Point source(unsigned item, unsigned r) const {
    if (work == Work::interleave) return {r == 0 ? item / 2 : points - 1 - item / 2, 0};
    if (!is_pairwise()) return {item, r * items()};
    return {r == 0 || (work != Work::tangle && item == 0) ? item : points - item, 0};
  }
  constexpr Point target(unsigned item, unsigned r) const {
    if (is_pairwise()) return {r == 0 ? item : points - item, 0};
    if (work == Work::convolve) return {item * radix, r};
    if (done == items()) return {item, r * done};
    return {item / done * (done * radix) + item % done, r * done};
  }

  constexpr unsigned shared_index(const End& end, Position at, Point point) const {
    return at.lane * lane_pitch + at.line * line_pitch + end.padded(point.start) * point_pitch +
           end.padded(point.offset) * point_pitch;
  }

  /// Whether the block must meet at a barrier before it reads, and before it writes.
  constexpr bool waits_to_read() const { return from.place == Place::shared; }
  constexpr bool waits_to_write() const {
    // The round before may still be adding its frames.
    if (!waits_to_read()) return adds_frames(fusion.role);
    const bool keeps_points = is_pairwise() || (work == Work::join && done == items());
    return to.place == Place::shared && !(keeps_points && from.gap == to.gap);
  }
};

}  // namespace keel
