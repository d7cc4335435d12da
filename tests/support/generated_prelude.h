// Takes the place of ops/jit/prelude.cuh where the host's compiler builds generated functions.
#pragma once

#include <cmath>

#include "tests/support/generated_functions.h"
#include "tests/support/host_16_bit_floats.h"

#define KEEL_INLINE inline
#define KEEL_LAMBDA

namespace keel {

using std::atan2, std::cos, std::erf, std::exp, std::fabs, std::fmax, std::hypot, std::isinf,
    std::log, std::log1p, std::pow, std::sin, std::sqrt, std::tanh;

template <typename Value>
Value load_read_only(const Value* from, bool exists) {
  if (exists && reinterpret_cast<unsigned long>(from) % sizeof(Value) != 0) __builtin_trap();
  return exists ? *from : Value{};
}

template <typename Real>
Real quotient(Real a, Real b) {
  return a / b;
}
template <typename Real>
Real square_root(Real a) {
  return sqrt(a);
}

// NOLINTBEGIN(readability-identifier-naming)
using float32 = float;
using float64 = double;
// NOLINTEND(readability-identifier-naming)

namespace emulator {

template <typename Access>
constexpr AccessTable<decltype(Access::Value::re)> table_of() {
  return {Access::load, Access::load_pair, Access::spectral, Access::store, Access::store_pair};
}

}  // namespace emulator
}  // namespace keel
