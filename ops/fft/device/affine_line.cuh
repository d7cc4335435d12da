#pragma once

namespace keel {

/// A line whose points lie evenly spaced in a row. A general kernel copies one in a tight loop,
/// where an accessor's `read` and `write` would decide everything again at each point.
template <typename Stored>
struct AffineLine {
  Stored* row;
  long long stride;       ///< In real values, between the row's points.
  long long imag_offset;  ///< From a point's real part.
  bool is_vector;         ///< The two parts are one aligned access.
  unsigned reals;         ///< The row's points that have a real part. The others are padding.
  unsigned imags;
  /// Point j of the line, up to `points`, is point `first + j * step` of the row.
  unsigned first = 0;
  unsigned step = 1;
  unsigned points = ~0U;
};

}  // namespace keel
