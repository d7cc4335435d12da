#pragma once

#include <optional>
#include <span>

#include "ops/fft/schedule.h"

namespace keel {

/// The four-step FFT of a row that no block can hold, which it takes as a matrix. The first pass
/// transforms its columns and writes them as rows. The second transforms the columns of that.
/// `dimensions` start with the row.
///
/// Nothing if it is not contiguous, or its length has no two factors that are short enough.
std::optional<Schedule> schedule_four_step(const Problem& problem,
                                           std::span<const Dimension> dimensions);

}  // namespace keel
