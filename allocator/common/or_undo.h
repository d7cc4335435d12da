#pragma once

namespace keel {

/// Calls `undo` if `attempt` returns false or throws. It is no scope guard, since `undo` may throw.
template <typename Attempt, typename Undo>
[[nodiscard]] bool or_undo(const Attempt& attempt, const Undo& undo) {
  try {
    if (attempt()) return true;
  } catch (...) {
    undo();
    throw;
  }
  undo();
  return false;
}

}  // namespace keel
