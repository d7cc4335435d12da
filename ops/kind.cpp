#include "ops/kind.h"

#include <array>

namespace keel {

const char* to_string(Kind kind) {
  constexpr std::array kNames = {"complex_to_complex", "real_to_complex", "complex_to_real",
                                 "real_to_half", "half_to_real"};
  return kNames.at(static_cast<std::size_t>(kind));
}

const char* to_string(Precision precision) {
  constexpr std::array kNames = {"float16", "bfloat16", "float32", "float64"};
  return kNames.at(static_cast<std::size_t>(precision));
}

}  // namespace keel
