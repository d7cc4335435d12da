#include "ops/common/kind.h"

#include <array>

namespace keel {

const char* to_string(Kind kind) {
  constexpr std::array kNames = {"c2c", "r2c_twosided", "c2r_twosided", "r2c", "c2r"};
  return kNames.at(static_cast<std::size_t>(kind));
}

const char* to_string(Precision precision) {
  constexpr std::array kNames = {"float16", "bfloat16", "float32", "float64"};
  return kNames.at(static_cast<std::size_t>(precision));
}

}  // namespace keel
