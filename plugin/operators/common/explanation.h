#pragma once

#include <cstddef>
#include <optional>
#include <vector>

namespace keel {

struct Explanation {
  const char* engine;
  std::size_t passes;
  const char* reason;
};

/// While this has a value, the thread's transforms add to it how they are done. It must never
/// change what they compute.
inline thread_local std::optional<std::vector<Explanation>> explanations;

}  // namespace keel
