// Helpers for dtypes and dimensions, which all operators share.
#pragma once

#include <c10/core/ScalarType.h>
#include <c10/util/DimVector.h>

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <sstream>
#include <string>
#include <type_traits>

namespace keel {

constexpr const char* kMisused = "The arguments of this private FFT operator do not fit its input.";

/// The real or the complex dtype that has the precision of `dtype`.
inline c10::ScalarType real_or_complex(c10::ScalarType dtype, bool real) {
  return real ? c10::toRealValueType(dtype) : c10::toComplexType(dtype);
}

/// Whether values, or the parts of complex ones, can be of this dtype.
inline bool is_precision(c10::ScalarType dtype) {
  return dtype == c10::kHalf || dtype == c10::kBFloat16 || dtype == c10::kFloat ||
         dtype == c10::kDouble;
}

/// The real dtype that `dtype` is computed in.
inline c10::ScalarType working_dtype(c10::ScalarType dtype) {
  return c10::toRealValueType(dtype) == c10::kDouble ? c10::kDouble : c10::kFloat;
}

/// The exact values, as text.
template <typename... Values>
std::string identity_of(const Values&... values) {
  std::ostringstream text;
  const auto add = [&text]<typename Value>(const Value& value) {
    if constexpr (std::is_enum_v<Value>) {
      text << static_cast<int>(value) << ' ';
    } else {
      text << std::hexfloat << value << ' ';
    }
  };
  (add(values), ...);
  return text.str();
}

inline c10::DimVector dimension_range(std::int64_t first, std::size_t count) {
  c10::DimVector dims(count);
  std::iota(dims.begin(), dims.end(), first);
  return dims;
}

}  // namespace keel
