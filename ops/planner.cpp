#include "ops/planner.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>

#include "runtime/units.h"

namespace keel {
namespace {

constexpr int kOldestArchitecture = 80;
/// cuFFT documents that it turns to Bluestein's method for any prime factor above this.
constexpr std::size_t kLargestCufftRadix = 127;

bool needs_bluestein(std::size_t length) {
  for (std::size_t factor = 2; factor <= kLargestCufftRadix; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length > 1;
}

}  // namespace

std::optional<PlanKey> plan_rows(Kind kind, Precision precision, std::int64_t length,
                                 const DeviceProperties& card) {
  if (card.architecture < kOldestArchitecture || precision != Precision::float32 ||
      length < kShortestRow || length > kLongestRow ||
      !std::has_single_bit(static_cast<std::uint64_t>(length))) {
    return std::nullopt;
  }
  const int shared_bytes = row_geometry(kind, static_cast<int>(length)).shared_bytes();
  if (static_cast<std::size_t>(shared_bytes) > card.shared_memory_per_block) return std::nullopt;
  return PlanKey{Engine::keel, kind, precision, {length}, 0};
}

PlanKey plan_dense(Kind kind, Precision precision, std::span<const std::int64_t> lengths,
                   std::int64_t batch) {
  return {Engine::cufft, kind, precision, {lengths.begin(), lengths.end()}, batch};
}

std::vector<PlanKey> split_dense(const PlanKey& key) {
  const auto product = [](std::span<const std::int64_t> lengths) {
    return std::accumulate(lengths.begin(), lengths.end(), std::int64_t{1}, std::multiplies());
  };
  const std::int64_t last = key.lengths.back();
  const std::int64_t values = key.batch * product(key.lengths);
  const std::int64_t bins = is_one_sided(key.kind) ? values / last * (last / 2 + 1) : values;
  std::vector<PlanKey> stages;
  for (std::span<const std::int64_t> rest(key.lengths); !rest.empty();) {
    const auto lengths = rest.last(std::min(rest.size(), kMostCufftDimensions));
    const bool first = stages.empty();
    stages.push_back(plan_dense(first ? key.kind : Kind::complex_to_complex, key.precision, lengths,
                                (first ? values : bins) / product(lengths)));
    rest = rest.first(rest.size() - lengths.size());
  }
  return stages;
}

std::size_t estimate_memsize(const PlanKey& key) {
  const std::size_t complex_size = key.precision == Precision::float32 ? 8 : 16;
  std::size_t values = 0;
  for (const std::int64_t signed_length : key.lengths) {
    const auto length = static_cast<std::size_t>(signed_length);
    // As measured on cuFFT 12: small tables of roots, and for Bluestein's method two arrays of the
    // padded length, or four in a real transform.
    values += static_cast<std::size_t>(8 * std::sqrt(length));
    if (needs_bluestein(length)) {
      values += (is_one_sided(key.kind) ? 4 : 2) * std::bit_ceil(2 * length - 1);
    }
  }
  return 64_KiB + values * complex_size;
}

}  // namespace keel
