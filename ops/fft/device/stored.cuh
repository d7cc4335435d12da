#pragma once

namespace keel {

/// Calls `body` with a null pointer to the type of the values that a tensor stores. `Stored` is a
/// Config's `Input` or `Output`. In a general kernel it may have `is_narrow()`, which says whether
/// the tensor has those 16-bit values or else floats.
template <typename Stored, typename Body>
KEEL_INLINE void with_stored_type(const Body& body) {
  if constexpr (requires { Stored::is_narrow(); }) {
    if (!Stored::is_narrow()) return body(static_cast<float*>(nullptr));
  }
  body(static_cast<Stored*>(nullptr));
}

}  // namespace keel
