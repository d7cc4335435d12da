#include "ops/passes/cosine.h"

#include <array>

namespace keel {

void Cosine::pose(Problem& problem) const {
  constexpr std::array kKinds{Kind::real_to_half, Kind::real_to_half, Kind::half_to_real,
                              Kind::complex_to_complex};
  problem.kind = kKinds.at(type - 1);
  problem.role = static_cast<Role>(static_cast<int>(Role::cosine_1) + type - 1);
  problem.dimensions.back().length = type == 1 ? 2 * half_period() : length;
}

Launch Cosine::launch() const {
  // The Fourier transforms of types 1 and 3 take each value twice, except those at the edges.
  const bool doubles = type % 2 == 1;
  return {
      .inverse = type == 3,
      .scale = doubles ? scale : 2 * scale,
      .extras = {.input_edge = doubles ? 2 * input_edge : input_edge, .output_edge = output_edge}};
}

}  // namespace keel
