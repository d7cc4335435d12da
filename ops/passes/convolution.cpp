#include "ops/passes/convolution.h"

#include <algorithm>
#include <bit>
#include <tuple>

#include "ops/passes/addressing.h"
#include "runtime/units.h"

namespace keel {
namespace {

/// Blocks are powers of two from this, so that few kernels serve every length.
constexpr std::int64_t kFewestPoints = 64;

// Costs are in halvings of one point, there and back. They were fitted on an H100.
constexpr std::int64_t kPointCost = 8;  // For its load, its product and its store.
constexpr double kPartCost = 6;         // For each real value that the sum of the parts moves.
constexpr double kPlainCost = 72;       // For each real value that plain transforms take.

struct Blocking {
  std::int64_t points = 0;
  std::int64_t taps = 0;     ///< In each part.
  std::int64_t results = 0;  ///< From each block.
  std::int64_t dropped = 0;
};

std::int64_t pieces_of(std::int64_t whole, std::int64_t piece) {
  return static_cast<std::int64_t>(divide_up(whole, piece));
}
std::int64_t aligned(std::int64_t count) {
  return static_cast<std::int64_t>(round_up(count, kAlignedValues));
}

PassShape shape_of(const Convolution& convolution, std::int64_t points) {
  return {.kind = convolution.is_complex ? Kind::complex_to_complex : Kind::real_to_complex,
          .lengths = {static_cast<int>(points), 0},
          .input = {convolution.input},
          .output = {convolution.output},
          .role = Role::convolution};
}

/// Whether one block of `size` samples gives every result, because only zeros wrap around.
bool fits_whole(const Convolution& convolution, std::int64_t size, std::int64_t dropped) {
  const auto [samples, taps, start, count] =
      std::tuple(convolution.samples, convolution.taps, convolution.start, convolution.count);
  if (taps > size || dropped + count > size) return false;
  if (!convolution.correlates) return samples + taps - 1 - start <= size;
  return samples - start <= size && start + count + taps - 1 <= size;
}

std::vector<Blocking> blockings(const Convolution& convolution, std::int64_t points) {
  const std::int64_t size = convolution.is_complex ? points : 2 * points;
  const std::int64_t early =
      convolution.correlates ? 0
                             : std::clamp<std::int64_t>(convolution.start, 0, convolution.taps - 1);
  if (fits_whole(convolution, size, early)) {
    return {{points, convolution.taps, convolution.count, early}};
  }
  // All the taps, or all the results, or half a block of each.
  std::vector<Blocking> found;
  for (const std::int64_t most : {convolution.taps, size - aligned(convolution.count), size / 2}) {
    const std::int64_t taps = std::min(most, convolution.taps);
    if (taps < 1 || aligned(taps - 1) >= size) continue;
    const std::int64_t overlap = aligned(taps - 1);
    found.push_back({points, taps, size - overlap, convolution.correlates ? 0 : overlap});
  }
  return found;
}

double cost_of(const Convolution& convolution, const Blocking& blocking) {
  const auto parts = static_cast<double>(pieces_of(convolution.taps, blocking.taps));
  const auto blocks = static_cast<double>(pieces_of(convolution.count, blocking.results));
  const std::int64_t each =
      std::countr_zero(static_cast<std::uint64_t>(blocking.points)) + kPointCost;
  const auto values = static_cast<double>(convolution.count * (convolution.is_complex ? 2 : 1));
  return static_cast<double>(blocking.points * each) * parts * (blocks + 0.5) +
         (parts > 1 ? kPartCost * (parts + 1) * values : 0);
}

std::optional<Blocking> choose_blocking(const Convolution& convolution, std::size_t shared_bytes) {
  const std::int64_t whole = convolution.samples + convolution.taps - 1;
  const std::int64_t length = plain_block_length(convolution.samples, convolution.taps);
  // Plain blocks overlap by up to a half.
  const std::int64_t values = std::max(whole <= length ? length : 2 * whole, 2 * kFewestPoints);
  double least = kPlainCost * static_cast<double>(values * (convolution.is_complex ? 2 : 1));
  std::optional<Blocking> best;
  for (std::int64_t points = kFewestPoints;
       shape_of(convolution, points).most_lanes(shared_bytes) > 0; points *= 2) {
    for (const Blocking& blocking : blockings(convolution, points)) {
      const double cost = cost_of(convolution, blocking);
      if (cost < least) std::tie(least, best) = std::pair(cost, blocking);
    }
  }
  return best;
}

}  // namespace

std::int64_t plain_block_length(std::int64_t samples, std::int64_t taps) {
  constexpr std::int64_t kShortest = 4096;
  const std::int64_t least = std::min(samples + taps - 1, std::max(2 * taps, kShortest));
  return static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(least));
}

std::optional<ConvolutionSchedule> ConvolutionSchedule::of(const Convolution& convolution,
                                                           std::size_t shared_bytes) {
  if (std::max(convolution.samples, convolution.count) + convolution.taps +
          std::abs(convolution.start) >
      kLongestSignal) {
    return std::nullopt;
  }
  const std::optional<Blocking> blocking = choose_blocking(convolution, shared_bytes);
  if (!blocking) return std::nullopt;
  const std::int64_t points = blocking->points;
  const std::int64_t parts = pieces_of(convolution.taps, blocking->taps);
  const std::int64_t blocks = pieces_of(convolution.count, blocking->results);

  std::vector<Dimension> filters{{points, convolution.taps, 1, 1, 1, 1},
                                 {0, parts, parts, 0, 0, points}};
  std::vector<Dimension> signal{{points, convolution.samples, convolution.count, 1, 1, 1},
                                {0, blocks, blocks, 0, 0, 0},
                                {0, parts, parts, 0, 0, points}};
  std::int64_t spectra = parts * points;
  std::int64_t results = convolution.count;
  for (const Dimension& row : convolution.rows) {
    const std::int64_t size = row.input_size;
    const bool is_shared = row.factor_stride == 0;
    signal.push_back({0, size, size, row.input_stride, results, is_shared ? 0 : spectra});
    results *= size;
    if (is_shared) continue;
    filters.push_back({0, size, size, row.factor_stride, 0, spectra});
    spectra *= size;
  }
  signal[2].output_stride = results;
  // Rows that share a filter go together, so that they find it in the cache.
  std::stable_partition(signal.begin() + 3, signal.end(),
                        [](const Dimension& row) { return row.factor_stride == 0; });

  PassShape shape = shape_of(convolution, points);
  if (parts > 1) shape.output.precision = shape.precision();
  std::optional<Addressing> first = address(shape, filters);
  std::optional<Addressing> second = address(shape, signal);
  if (!first || !second) return std::nullopt;

  Cutting cutting{};
  cutting.parts = Divisor(static_cast<unsigned>(parts));
  cutting.part_hop = cutting.taken = static_cast<int>(blocking->taps);
  cutting.makes_filter = true;
  first->cutting = cutting;
  first->cutting.reads_wide = convolution.filter != convolution.input;

  if (!convolution.correlates) cutting.part_hop = -cutting.part_hop;
  cutting.taken = static_cast<int>(convolution.is_complex ? points : 2 * points);
  cutting.pieces = Divisor(static_cast<unsigned>(blocks));
  cutting.makes_filter = false;
  cutting.origin = static_cast<int>(convolution.start - blocking->dropped);
  cutting.hop = static_cast<int>(blocking->results);
  cutting.dropped = static_cast<int>(blocking->dropped);
  second->cutting = cutting;

  const auto work_size = static_cast<std::size_t>(spectra * complex_size(shape.precision()));
  return ConvolutionSchedule{{{shape, shape}, {{*first}, {*second}}, work_size, false}, parts};
}

}  // namespace keel
