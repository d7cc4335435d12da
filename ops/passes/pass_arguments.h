// What a launch means for each of its passes.
#pragma once

#include <cstddef>

#include "ops/plan.h"

namespace keel {

inline Addressing addressing_of(const Launch& launch, std::size_t pass) {
  const Route& route = launch.schedule->routes.at(pass);
  Addressing addressing = route.addressing;
  void* const unless_work = pass == 0 ? const_cast<void*>(launch.input) : launch.output;
  addressing.input.data = route.reads_work ? launch.work : unless_work;
  addressing.output.data = route.writes_work ? launch.work : launch.output;
  return addressing;
}

template <typename Real>
Gains<Real> gains_of(const Launch& launch, std::size_t pass) {
  const PassShape& shape = launch.schedule->shapes.at(pass);
  const bool is_last = pass + 1 == launch.schedule->shapes.size();
  const bool packed = shape.method(shape.real_axis()).name == Method::Name::packed;
  const double sign = launch.inverse ? -1 : 1;
  const double output_sign = packed && writes_real(shape.kind) ? -1 : sign;

  const bool has_bins = shape.is_split() ? shape.is_mirrored() : is_one_sided(shape.kind);
  // Scaling every bin and then mending the real ones keeps the gain off the common path.
  double interior_gain = has_bins ? launch.interior_gain : 1;
  if (shape.kind == Kind::half_to_real && !packed) interior_gain *= 2;  // For its mirror image.
  double scale = interior_gain * (is_last ? launch.scale : 1);
  if (shape.kind == Kind::real_to_half && packed) scale /= 2;
  return {static_cast<Real>(sign), static_cast<Real>(scale), static_cast<Real>(scale * output_sign),
          static_cast<Real>(1 / interior_gain)};
}

}  // namespace keel
