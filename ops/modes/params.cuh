// What the planner of a transform's low modes and its kernel share.
#pragma once

#include "ops/fft/device/params.cuh"

namespace keel {

/// One side of a transform, as it is stored: point 0 is at `origin`, and the line's last points
/// wrap around to the places before it.
struct Rotation {
  unsigned origin;
  unsigned length;

  /// A point past the length stays there.
  constexpr unsigned place_of(unsigned point) const {
    const unsigned place = point + origin;
    return place >= length && point < length ? place - length : place;
  }
};

struct ModesParams {
  FftParams fft;
  Rotation input;
  Rotation output;
};

}  // namespace keel
