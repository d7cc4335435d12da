#include "ops/fft/row_split.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "ops/fft/cost_model.h"
#include "ops/fft/schedule.h"
#include "runtime/units.h"

namespace keel {
namespace {

using Lengths = std::vector<std::int64_t>;

/// In points. Several columns have to fit a block.
constexpr std::int64_t kMaxColumnLength = 2048;
/// The kernels index a row's real values with 31 bits.
constexpr std::int64_t kMaxRowLength = std::numeric_limits<int>::max();

PassShape dense_row(Kind kind, std::int64_t length, Precision precision, bool spectral = false) {
  return {.kind = kind,
          .lengths = {static_cast<int>(length), 0},
          .input = {precision},
          .output = {precision},
          .fusion = {.spectral = spectral}};
}

/// Cuts a block's radices where the two lengths are closest.
std::vector<RowSplit::Part> halves_of(const Radices& radices, int points) {
  int length = radices[0];
  std::size_t count = 1;
  while (length * length * radices.at(count) < points) length *= radices.at(count++);
  std::vector<RowSplit::Part> halves{{length, {}}, {points / length, {}}};
  std::copy(radices.begin(), radices.begin() + count, halves[0].radices.begin());
  std::copy(radices.begin() + count, radices.end(), halves[1].radices.begin());
  return halves;
}

/// Two lengths, as alike as they can be, unless others keep the rows of the matrix aligned.
Lengths two_factors(std::int64_t points) {
  Lengths best;
  double best_cost = std::numeric_limits<double>::infinity();
  for (std::int64_t shorter = 2; shorter * shorter <= points && shorter <= kMaxColumnLength;
       ++shorter) {
    const std::int64_t longer = points / shorter;
    if (points % shorter != 0 || longer > kMaxColumnLength) continue;
    const auto waste = [](std::int64_t length) {
      return length % kAlignedWideValues == 0 ? 1 : 1.5;
    };
    const double cost = static_cast<double>(longer) * waste(shorter) * waste(longer);
    if (cost < best_cost) std::tie(best_cost, best) = std::pair(cost, Lengths{shorter, longer});
  }
  return best;
}

/// The lengths of the fewest passes for a smooth number of points, up to `max_passes`, or none.
Lengths smooth_factors(std::int64_t points, int max_passes) {
  if (points <= kMaxColumnLength) return {points};
  Lengths lengths = two_factors(points);
  if (!lengths.empty() || max_passes == 2) return lengths;
  for (auto first = std::llround(std::cbrt(points)); first <= kMaxColumnLength; ++first) {
    if (points % first != 0) continue;
    lengths = smooth_factors(points / first, 2);
    if (lengths.empty()) continue;
    lengths.push_back(first);
    break;
  }
  return lengths;
}

/// The first pass takes the large prime factors, by Bluestein's algorithm within its blocks.
Lengths factors_of(std::int64_t points, Precision precision, std::size_t shared_bytes) {
  const std::int64_t rough = rough_part(points);
  if (rough == 1) return smooth_factors(points, 3);
  const auto fits = [&](std::int64_t length) {
    return length <= kMaxColumnLength &&
           dense_row(Kind::c2c, length, precision).max_ffts_per_block(shared_bytes) >= 2;
  };
  if (!fits(rough)) return {};
  for (std::int64_t first = rough; first == rough || fits(2 * first); first += rough) {
    if (points % first == 0 && points / first <= kMaxColumnLength) return {first, points / first};
  }
  Lengths lengths = smooth_factors(points / rough, 2);
  if (!lengths.empty()) lengths.insert(lengths.begin(), rough);
  return lengths;
}

/// The middle pass computes the most, so it gets a power of two. The others wait for memory, and
/// their length can be whichever pads least.
Lengths bluestein_factors(std::int64_t points) {
  const auto rounded = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(points));
  std::int64_t middle = std::clamp<std::int64_t>(rounded / 64, 256, 1024);
  middle =
      std::max({middle, std::min<std::int64_t>(rounded / 512, 2048), rounded / kMaxColumnLength});
  auto outer = static_cast<std::int64_t>(divide_up(points, middle));
  while (rough_part(outer, 7) > 1) ++outer;
  return {outer, middle};
}

}  // namespace

std::int64_t RowSplit::points() const {
  std::int64_t points = 1;
  for (const Part& part : parts) points *= part.length;
  return points;
}

std::optional<RowSplit> split_row(Kind kind, std::int64_t length, Precision precision,
                                  std::size_t shared_bytes) {
  if (length > kMaxRowLength) return std::nullopt;
  const bool packs = is_onesided(kind) && length % 2 == 0;
  RowSplit split{.algorithm = packs ? Algorithm::packed : Algorithm::direct};
  if (const PassShape row = dense_row(kind, length, precision);
      length <= kMaxLineLength && row.max_ffts_per_block(shared_bytes) > 0) {
    split.parts = halves_of(row_radices(row, 0, shared_bytes), row.points(0));
    split.factors_twiddles = false;
    return split;
  }
  Lengths lengths = factors_of(packs ? length / 2 : length, precision, shared_bytes);
  // The pass with the conjugate pairs needs twice the columns in a block, so it is the shorter one.
  if (packs && kind == Kind::r2c && is_smooth(length)) std::ranges::sort(lengths, std::greater());
  if (lengths.size() < 2) {
    split.algorithm = Algorithm::bluestein;
    lengths = bluestein_factors(bluestein_span(kind, length));
  }
  for (const std::int64_t each : lengths) {
    const bool is_spectral = split.algorithm == Algorithm::bluestein && !split.parts.empty();
    const PassShape column = dense_row(Kind::c2c, each, precision, is_spectral);
    if (each > kMaxLineLength || column.max_ffts_per_block(shared_bytes) == 0) return std::nullopt;
    split.parts.push_back({column.lengths[0], row_radices(column, 0, shared_bytes)});
  }
  return split;
}

}  // namespace keel
