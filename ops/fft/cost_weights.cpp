#include "ops/fft/cost_weights.h"

#include <bit>

#include "runtime/units.h"

namespace keel {
namespace {

/// Whether it is a plain FFT, or has functors that cost as little.
bool is_light(const PassShape& shape) {
  return shape.fusion.prefetches && !shape.fusion.reads_operands;
}

/// A block of such a line is faster with fewer stages and threads. Side by side, lines take the
/// same radices in two passes. At a power of two those lose more by a radix of 32, except in an
/// R2C.
bool fills_an_sm(const PassShape& shape) {
  const auto points = static_cast<std::size_t>(shape.points(0));
  return points * complex_size(shape.precision()) >= 48_KiB &&
         (shape.kind == Kind::r2c || !std::has_single_bit(points));
}

}  // namespace

bool has_short_lines(const PassShape& shape) {
  return shape.axes() == 1 && shape.points(0) <= 128 && is_light(shape);
}

bool has_short_odd_lines(const PassShape& shape) {
  return has_short_lines(shape) && shape.algorithm(0) == Algorithm::direct &&
         shape.points(0) % 2 == 1;
}

CostWeights weights_for(const PassShape& shape) {
  const Fusion& fusion = shape.fusion;
  if (has_short_odd_lines(shape)) {
    if (!is_onesided(shape.kind)) return {.exchange = 18, .lone_block = 0.4, .line_address = 40};
    // Real values are so small that instructions count for more than sectors.
    return {.exchange = 18,
            .lone_block = 0.4,
            .line_address = 200,
            .read_scatter = 0.14,
            .write_scatter = 0.35,
            .few_bytes = 0.1};
  }
  // With small radices, a stage's indices and its barrier are shared by fewer values.
  if (has_short_lines(shape) || (shape.axes() == 2 && is_light(shape)))
    return {.exchange = 18, .lone_block = 0.4};
  // Two transforms with the largest radices outgrow the instruction cache.
  const double long_code = fusion.spectral ? 0.1 : 0;
  if (shape.axes() == 2 || shape.is_batch_innermost()) return {.many_values = long_code};
  if (fusion.in_loop && fusion.ends_in_shared)
    return {.exchange = 15, .few_threads = 0.25, .barrier = 0.015, .many_values = 0.15 + long_code};
  if (fusion.spectral && shape.kind == Kind::r2c) return {.many_values = long_code};
  if (fusion.spectral || shape.algorithm(0) == Algorithm::bluestein)
    return {.exchange = 18, .few_threads = 0.25, .many_values = long_code};
  if (fusion.reads_operands) {
    return {.exchange = 15,
            .few_threads = 0.1,
            .barrier = 0.03,
            .many_values = 0.25,
            .has_small_blocks = true};
  }
  if (fills_an_sm(shape)) return {.few_threads = 0.1, .barrier = 0.03};
  if (shape.precision() == Precision::float64) return {.many_values = 0.05};
  return {.mirrored_store =
              is_light(shape) && shape.output.precision == Precision::float32 ? 30.0 : 0};
}

}  // namespace keel
