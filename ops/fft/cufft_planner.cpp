#include "ops/fft/cufft_planner.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>

#include "ops/fft/addressing.h"
#include "runtime/units.h"

namespace keel {
namespace {

/// cuFFT documents that it turns to Bluestein's algorithm for any prime factor above this.
constexpr std::size_t kMaxCufftRadix = 127;

bool needs_bluestein(std::size_t length) {
  for (std::size_t factor = 2; factor <= kMaxCufftRadix; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length > 1;
}

}  // namespace

PlanKey cufft_key(Kind kind, Precision precision, std::span<const std::int64_t> lengths,
                  std::int64_t batch) {
  return {Engine::cufft, kind, precision, {lengths.begin(), lengths.end()}, batch};
}

std::optional<PlanKey> strided_cufft_key(const Problem& problem) {
  const auto is_axis = [](const Dimension& each) { return each.length > 0; };
  const Precision precision = working_precision(problem.input);
  if ((problem.kind != Kind::c2c && problem.kind != Kind::r2c) || problem.centered ||
      problem.input != precision || problem.output != precision ||
      std::ranges::count_if(problem.dimensions, is_axis) != 1) {
    return std::nullopt;
  }
  const Dimension line = *std::ranges::find_if(problem.dimensions, is_axis);
  const std::int64_t bins = problem.kind == Kind::r2c ? line.length / 2 + 1 : line.length;
  if (line.input_size != line.length || line.output_size != bins) return std::nullopt;

  std::vector<Dimension> batch = problem.dimensions;
  std::erase_if(batch, is_axis);
  std::ranges::sort(batch, {}, &Dimension::input_stride);
  if (merge_batch(batch).size() != 1) return std::nullopt;
  const std::int64_t lines = batch[0].input_size;
  const std::array strides{LineStrides{line.input_stride, batch[0].input_stride},
                           LineStrides{line.output_stride, batch[0].output_stride}};
  const bool is_dense = strides == std::array{LineStrides{1, line.length}, LineStrides{1, bins}};
  if (is_dense || lines == 0 || line.length == 1 || strides[0].stride == 0 ||
      strides[0].distance == 0)
    return std::nullopt;
  PlanKey key = cufft_key(problem.kind, precision, std::array{line.length}, lines);
  key.strides = strides;
  return key;
}

std::vector<PlanKey> cufft_subplans(const PlanKey& key) {
  const auto product = [](std::span<const std::int64_t> lengths) {
    return std::accumulate(lengths.begin(), lengths.end(), std::int64_t{1}, std::multiplies());
  };
  const std::int64_t last = key.lengths.back();
  const std::int64_t values = key.batch * product(key.lengths);
  const std::int64_t bins = is_onesided(key.kind) ? values / last * (last / 2 + 1) : values;
  std::vector<PlanKey> subplans;
  for (std::span<const std::int64_t> rest(key.lengths); !rest.empty();) {
    const auto lengths = rest.last(std::min(rest.size(), kMaxCufftDimensions));
    const bool first = subplans.empty();
    subplans.push_back(cufft_key(first ? key.kind : Kind::c2c, key.precision, lengths,
                                 (first ? values : bins) / product(lengths)));
    rest = rest.first(rest.size() - lengths.size());
  }
  return subplans;
}

std::size_t estimate_memsize(const PlanKey& key) {
  std::size_t values = 0;
  for (const std::int64_t signed_length : key.lengths) {
    const auto length = static_cast<std::size_t>(signed_length);
    // As measured on cuFFT 12: small tables of twiddles, and for Bluestein's algorithm two arrays
    // of the padded length, or four in a real transform.
    values += static_cast<std::size_t>(8 * std::sqrt(length));
    if (key.engine == Engine::cufft && needs_bluestein(length)) {
      values += (is_onesided(key.kind) ? 4 : 2) * std::bit_ceil(2 * length - 1);
    }
  }
  return 64_KiB + values * complex_size(key.precision);
}

bool planning_waits_for_device(const PlanKey& key) {
  return key.engine == Engine::cufft && std::ranges::any_of(key.lengths, needs_bluestein);
}

}  // namespace keel
