#pragma once

#include "runtime/errors.h"

namespace keel {

/// The simulated GPU was asked for something that a real one would fault on, or would let
/// corrupt memory silently. It always means a bug in the caller.
class Misuse : public Error {
  using Error::Error;
};

inline void require(bool condition, const char* otherwise) {
  if (!condition) throw Misuse(otherwise);
}

}  // namespace keel
