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

/// Whether nothing is padded or cropped, and each axis steps over all of the next, on both sides.
bool are_whole_and_nested(std::span<const Dimension> axes, bool is_r2c) {
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Dimension& axis = axes[i];
    const std::int64_t bins = is_r2c && i + 1 == axes.size() ? axis.length / 2 + 1 : axis.length;
    if (axis.length == 1 || axis.input_size != axis.length || axis.output_size != bins)
      return false;
    if (i > 0 && (axes[i - 1].input_stride != axis.input_size * axis.input_stride ||
                  axes[i - 1].output_stride != bins * axis.output_stride)) {
      return false;
    }
  }
  return true;
}

}  // namespace

PlanKey cufft_key(Kind kind, Precision precision, std::span<const std::int64_t> lengths,
                  std::int64_t batch) {
  return {Engine::cufft, kind, precision, {lengths.begin(), lengths.end()}, batch};
}

std::optional<PlanKey> strided_cufft_key(const Problem& problem) {
  const Precision precision = working_precision(problem.input);
  const bool is_r2c = problem.kind == Kind::r2c;
  if ((problem.kind != Kind::c2c && !is_r2c) || problem.centered || problem.input != precision ||
      problem.output != precision) {
    return std::nullopt;
  }
  std::vector<Dimension> axes;
  std::vector<Dimension> batch;
  for (const Dimension& each : problem.dimensions) (each.length > 0 ? axes : batch).push_back(each);
  if (axes.empty() || axes.size() > kMaxCufftDimensions) return std::nullopt;
  // From the outermost. The one-sided dimension has to stay last.
  std::ranges::sort(axes.begin(), axes.end() - (is_r2c ? 1 : 0), std::greater(),
                    &Dimension::input_stride);
  std::ranges::sort(batch, {}, &Dimension::input_stride);
  batch.resize(merge_batch(batch).size());
  if (!are_whole_and_nested(axes, is_r2c) || batch.size() > 1) return std::nullopt;
  const std::int64_t input_span = axes[0].input_size * axes[0].input_stride;
  const std::int64_t output_span = axes[0].output_size * axes[0].output_stride;
  if (batch.empty()) batch.push_back({0, 1, 1, input_span, output_span});

  const std::int64_t count = batch[0].input_size;
  const LineStrides input{axes.back().input_stride, batch[0].input_stride};
  const LineStrides output{axes.back().output_stride, batch[0].output_stride};
  const bool is_dense =
      input == LineStrides{1, input_span} && output == LineStrides{1, output_span};
  // Over several dimensions, cuFFT takes longer to write strided planes than a copy does.
  if (axes.size() > 1 && output.stride != 1) return std::nullopt;
  if (is_dense || count == 0 || input.stride == 0 || input.distance == 0) return std::nullopt;
  std::vector<std::int64_t> lengths(axes.size());
  std::ranges::transform(axes, lengths.begin(), &Dimension::length);
  PlanKey key = cufft_key(problem.kind, precision, lengths, count);
  key.strides = {input, output};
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
