// Runs the functions of a generated kernel on the host. The host's compiler builds them from their
// source text, apart from the FFT, which takes it far longer.
#pragma once

#include <string>

#include "ops/generated/params.cuh"

namespace keel::emulator {

/// The members of a GeneratedAccess.
template <typename Real>
struct AccessTable {
  using Value = Complex<Real>;
  using Given = const GeneratedArguments&;

  Value (*load)(Given, Coordinates);
  Value (*load_pair)(Given, Coordinates, Coordinates);
  Value (*spectral)(Given, Coordinates, Value);
  void (*store)(Given, Coordinates, Value);
  void (*store_pair)(Given, Coordinates, Coordinates, Value);
};

/// The AccessTable of `GeneratedSource::functions`, which is compiled once in a process.
/// @throws Error if it does not compile.
const void* compiled_access_table(const std::string& functions);

}  // namespace keel::emulator
