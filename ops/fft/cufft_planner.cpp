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

std::int64_t product(std::span<const std::int64_t> lengths) {
  return std::accumulate(lengths.begin(), lengths.end(), std::int64_t{1}, std::multiplies());
}

std::int64_t count_bins(const PlanKey& key) {
  const std::int64_t last = key.lengths.back();
  const std::int64_t values = key.batch * product(key.lengths);
  return is_onesided(key.kind) ? values / last * (last / 2 + 1) : values;
}

/// Whether nothing is padded or cropped.
bool are_whole(std::span<const Dimension> axes, bool is_r2c) {
  for (const Dimension& axis : axes) {
    const std::int64_t bins = is_r2c && &axis == &axes.back() ? axis.length / 2 + 1 : axis.length;
    if (axis.length == 1 || axis.input_size != axis.length || axis.output_size != bins)
      return false;
  }
  return true;
}

/// The input's or the output's part of a Dimension.
struct Side {
  std::int64_t Dimension::*size;
  std::int64_t Dimension::*stride;
};

/// Empty unless each axis steps over a whole number of the next one's points, and over all of them.
std::optional<LineStrides> embed(std::span<const Dimension> axes, std::span<const Dimension> batch,
                                 Side side) {
  const Dimension& outer = axes.front();
  LineStrides found{axes.back().*side.stride,
                    batch.empty() ? outer.*side.size * outer.*side.stride : batch[0].*side.stride,
                    {outer.*side.size}};
  for (std::size_t i = 1; i < axes.size(); ++i) {
    const std::int64_t step = axes[i].*side.stride;
    const std::int64_t pitch = axes[i - 1].*side.stride;
    if (step == 0 || pitch % step != 0 || pitch / step < axes[i].*side.size) return std::nullopt;
    found.embedding.at(i) = pitch / step;
  }
  if (found.stride == 0 || found.distance == 0) return std::nullopt;
  return found;
}

bool is_dense(const LineStrides& strides, std::span<const Dimension> axes, Side side) {
  std::int64_t points = 1;
  for (const Dimension& axis : axes) points *= axis.*side.size;
  return strides.stride == 1 && strides.distance == points &&
         std::ranges::equal(std::span(strides.embedding).first(axes.size()), axes, {}, {},
                            side.size);
}

}  // namespace

PlanKey cufft_key(Kind kind, Precision precision, std::span<const std::int64_t> lengths,
                  std::int64_t batch) {
  return {Engine::cufft, kind, precision, {lengths.begin(), lengths.end()}, batch};
}

std::optional<PlanKey> strided_cufft_key(const Problem& problem, bool computes_in_half) {
  const Precision precision =
      computes_in_half ? Precision::float16 : working_precision(problem.input);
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
  if (!are_whole(axes, is_r2c) || batch.size() > 1) return std::nullopt;

  constexpr Side kInput{&Dimension::input_size, &Dimension::input_stride};
  constexpr Side kOutput{&Dimension::output_size, &Dimension::output_stride};
  const std::optional<LineStrides> input = embed(axes, batch, kInput);
  const std::optional<LineStrides> output = embed(axes, batch, kOutput);
  const std::int64_t count = batch.empty() ? 1 : batch[0].input_size;
  if (!input || !output || count == 0) return std::nullopt;
  if (is_dense(*input, axes, kInput) && is_dense(*output, axes, kOutput)) return std::nullopt;
  // In float16, cuFFT has no strides between the points of real lines.
  if (computes_in_half && (input->stride != 1 || output->stride != 1)) return std::nullopt;
  // Over several dimensions, cuFFT takes longer to write strided planes than a copy does.
  if (axes.size() > 1 && !is_dense(*output, axes, kOutput)) return std::nullopt;
  std::vector<std::int64_t> lengths(axes.size());
  std::ranges::transform(axes, lengths.begin(), &Dimension::length);
  PlanKey key = cufft_key(problem.kind, precision, lengths, count);
  key.strides = {*input, *output};
  return key;
}

PlanKey join_cufft_keys(std::vector<PlanKey> subplans) {
  if (subplans.size() == 1) return std::move(subplans.front());
  PlanKey key{Engine::cufft, Kind::c2c, subplans.front().precision};
  for (const PlanKey& subplan : subplans) {
    if (subplan.kind != Kind::c2c) key.kind = subplan.kind;
    key.lengths.insert(key.lengths.end(), subplan.lengths.begin(), subplan.lengths.end());
  }
  key.subplans = std::move(subplans);
  return key;
}

std::span<const PlanKey> cufft_subplans(const PlanKey& key) {
  return key.subplans.empty() ? std::span(&key, 1) : std::span(key.subplans);
}

std::size_t spectrum_bytes(const PlanKey& key) {
  return count_bins(key) * complex_size(key.precision);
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
