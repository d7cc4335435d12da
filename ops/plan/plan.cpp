#include "ops/plan/plan.h"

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

std::string to_string(const PlanKey& key) {
  std::string text = concat(key.engine == Engine::keel ? "keel " : "cufft ", to_string(key.kind),
                            ' ', to_string(key.precision));
  for (std::size_t i = 0; i < key.lengths.size(); ++i) {
    text += concat(i == 0 ? ' ' : 'x', key.lengths[i]);
  }
  for (std::size_t i = 0; i < key.kernels.size(); ++i) {
    text += concat(i == 0 ? ", by " : " and ", key.kernels[i].name());
  }
  for (std::size_t i = 0; i < key.setup.lengths.size(); ++i) {
    text += concat(i == 0 ? ", with constants for " : " and ", key.setup.lengths[i]);
  }
  if (key.strides) {
    for (const LineStrides& each : *key.strides) {
      text += concat(", strides ", each.distance, 'x', each.stride);
      for (std::size_t i = 1; i < key.lengths.size(); ++i) {
        text += concat(i == 1 ? " in " : "x", each.embedding.at(i));
      }
    }
  }
  for (std::size_t i = 0; i < key.subplans.size(); ++i) {
    text += concat(i == 0 ? ", as (" : " then (", to_string(key.subplans[i]), ')');
  }
  return key.batch == 0 ? text : concat(text, ", batch ", key.batch);
}

}  // namespace keel
