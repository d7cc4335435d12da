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
constexpr std::int64_t kShortestCommonRow = 16;
/// cuFFT documents that it turns to Bluestein's method for any prime factor above this.
constexpr std::size_t kLargestCufftRadix = 127;

bool needs_bluestein(std::size_t length) {
  for (std::size_t factor = 2; factor <= kLargestCufftRadix; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length > 1;
}

/// Rows whose length is a power of two are so common, and so few, that their kernels always do.
bool repays_compiling(const Problem& problem) {
  double values = 1;
  int axes = 0;
  bool is_common = true;
  for (const Dimension& dimension : problem.dimensions) {
    values *= static_cast<double>(std::max(dimension.length, dimension.input_size));
    if (dimension.length == 0) continue;
    is_common = ++axes == 1 && dimension.length >= kShortestCommonRow &&
                std::has_single_bit(static_cast<std::uint64_t>(dimension.length));
  }
  return is_common || values >= kFewestValuesToCompile;
}

/// It too takes two passes over these, and Keel's second cannot write whole sectors.
bool cufft_is_as_fast(const Problem& problem, const Schedule& schedule) {
  const auto is_plain = [](const Dimension& dimension) {
    return dimension.length == 0 ||
           (dimension.input_size == dimension.length && dimension.length <= 1 << 16 &&
            std::has_single_bit(static_cast<std::uint64_t>(dimension.length)));
  };
  return problem.kind == Kind::real_to_half && schedule.shapes.front().is_split() &&
         problem.input == working_precision(problem.input) &&
         std::ranges::all_of(problem.dimensions, is_plain);
}

const char* why_these_passes(const Schedule& schedule) {
  const PassShape& first = schedule.shapes.front();
  if (first.is_split()) return "a row is too long for one block, so it is taken as a matrix";
  if (schedule.shapes.size() > 1) return "one block cannot hold all the dimensions at once";
  if (first.axes() == 2) return "one block holds a whole plane";
  if (first.method(0).name == Method::Name::bluestein) {
    return "one block holds a whole line, as a convolution because of its large prime factor";
  }
  return "one block holds a whole line";
}

}  // namespace

const char* why_no_kernels(const DeviceProperties& gpu) {
  return gpu.architecture < kOldestArchitecture ? "Keel's kernels need sm_80 or later" : nullptr;
}

Choice choose_engine(const Problem& problem, const DeviceProperties& gpu, bool force_kernels) {
  if (const char* reason = why_no_kernels(gpu)) return {reason};
  if (!force_kernels && !repays_compiling(problem)) {
    return {"it is too small to repay compiling a kernel for its lengths"};
  }
  Choice choice;
  choice.schedule = Schedule::of(problem, gpu.shared_memory_per_block, choice.reason);
  if (!choice.schedule) return choice;
  if (!force_kernels && cufft_is_as_fast(problem, *choice.schedule)) {
    return {"cuFFT is as fast on a whole real row of this length"};
  }
  choice.reason = why_these_passes(*choice.schedule);
  return choice;
}

PlanKey plan_fused(const Schedule& schedule) {
  const PassShape& last = schedule.shapes.back();
  return {Engine::keel, last.kind, last.precision(), {last.lengths[0]}, 0, schedule.shapes};
}

PlanKey plan_passes(const Problem& problem, const Schedule& schedule) {
  PlanKey key{Engine::keel, problem.kind, working_precision(problem.input), {}, 0, schedule.shapes};
  for (const Dimension& dimension : problem.dimensions) {
    if (dimension.length > 0) key.lengths.push_back(dimension.length);
  }
  return key;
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
  return 64_KiB + values * complex_size(key.precision);
}

bool planning_waits_for_device(const PlanKey& key) {
  return key.engine == Engine::cufft && std::ranges::any_of(key.lengths, needs_bluestein);
}

}  // namespace keel
