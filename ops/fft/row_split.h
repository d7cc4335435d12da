// Divides the stages of a long row's FFT among passes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "ops/fft/pass_shape.h"

namespace keel {

struct RowSplit {
  struct Part {
    int length;
    Radices radices;
  };

  /// Under Bluestein's algorithm, the two parts of the forward FFT. The inverse takes them in
  /// reverse. Otherwise the first part alone may have a large prime factor.
  std::vector<Part> parts{};
  Algorithm algorithm = Algorithm::direct;
  bool factors_twiddles = true;  ///< As in EarlierPasses.

  /// Of the complex FFT.
  std::int64_t points() const;
};

/// It does not depend on the layout, and so neither do a result's bits. If a block can hold the row
/// when it is contiguous, which then must be smooth, the parts have the stages of that block.
/// Nothing if the row is too long.
std::optional<RowSplit> split_row(Kind kind, std::int64_t length, Precision precision,
                                  std::size_t shared_bytes);

}  // namespace keel
