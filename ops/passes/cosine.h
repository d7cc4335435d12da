// A cosine transform in the terms of the Fourier transform inside it.
#pragma once

#include <cstdint>

#include "ops/plan.h"
#include "ops/problem.h"

namespace keel {

/// Result k is scale * output_edge(k) * sum over j of input_edge(j) * x[j] * 2 cos(...), with the
/// angles of the type. An edge factor is on value 0, and in type 1 on the last too.
struct Cosine {
  int type = 2;
  std::int64_t length = 0;
  double scale = 1;
  double input_edge = 1;
  double output_edge = 1;

  /// Half the period of the cosines, in samples.
  std::int64_t half_period() const { return type == 1 ? length - 1 : length; }

  /// Sets the kind, the role and the length of a problem whose last dimension is the transformed
  /// one.
  void pose(Problem& problem) const;
  Launch launch() const;
};

}  // namespace keel
