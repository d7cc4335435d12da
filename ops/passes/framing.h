// The short-time operators as one pass each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "ops/passes/schedule.h"

namespace keel {

enum class PadMode { constant, reflect, replicate, circular };

/// Rows of a signal, whose samples are neighbours in memory, and the frames that cover them.
struct Framing {
  Role role = Role::analysis;
  Kind kind = Kind::real_to_half;  ///< Of each frame's transform.
  Precision input = Precision::float32;
  Precision output = Precision::float32;
  double power = 2;
  bool normalizes = false;

  std::int64_t hop = 1;
  std::int64_t before = 0;  ///< The padding that the first frame starts with.
  PadMode padding = PadMode::constant;

  /// A frame, then the frames, then the rows from the innermost. Where a side is the signal, the
  /// first has the size of a whole row and the second no stride.
  std::vector<Dimension> dimensions;
};

/// Nothing if the kernels cannot do it.
std::optional<Schedule> schedule_frames(Framing framing, std::size_t shared_bytes);

}  // namespace keel
