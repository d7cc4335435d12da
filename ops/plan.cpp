#include "ops/plan.h"

#include "runtime/errors.h"

namespace keel {

std::size_t PlanKey::Hash::operator()(const PlanKey& key) const {
  std::size_t hash = 0;
  const auto mix = [&hash](auto value) { hash = hash * 1000003 + static_cast<std::size_t>(value); };
  mix(key.engine);
  mix(key.kind);
  mix(key.precision);
  mix(key.batch);
  for (const std::int64_t length : key.lengths) mix(length);
  return hash;
}

const char* to_string(Kind kind) {
  switch (kind) {
    case Kind::complex_to_complex:
      return "complex_to_complex";
    case Kind::real_to_complex:
      return "real_to_complex";
    case Kind::complex_to_real:
      return "complex_to_real";
    case Kind::real_to_half:
      return "real_to_half";
    case Kind::half_to_real:
      return "half_to_real";
  }
  throw InvalidArgument("unknown kind of transform");
}

std::string to_string(const PlanKey& key) {
  std::string text = concat(key.engine == Engine::keel ? "keel " : "cufft ", to_string(key.kind),
                            key.precision == Precision::float32 ? " float32" : " float64");
  for (std::size_t i = 0; i < key.lengths.size(); ++i) {
    text += concat(i == 0 ? ' ' : 'x', key.lengths[i]);
  }
  return key.batch == 0 ? text : concat(text, ", batch ", key.batch);
}

RowArguments to_row_arguments(const Launch& launch) {
  // Scaling every bin and then mending the two at the ends keeps the gain off the common path.
  return {launch.input,
          launch.output,
          launch.rows,
          launch.input_stride,
          static_cast<int>(launch.input_length),
          static_cast<int>(launch.output_length),
          launch.inverse ? -1.0F : 1.0F,
          static_cast<float>(launch.scale * launch.interior_gain),
          static_cast<float>(1 / launch.interior_gain)};
}

}  // namespace keel
