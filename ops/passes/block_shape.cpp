// Costs are in instructions for each value of a block. The weights were fitted on an H100.
#include "ops/passes/block_shape.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <tuple>

#include "ops/passes/steps.h"
#include "runtime/units.h"

namespace keel {
namespace {

constexpr unsigned kWarp = 32;
constexpr unsigned kMostThreads = 1024;
constexpr unsigned kRegisters = 65536;  ///< On a multiprocessor, in four equal parts.
constexpr unsigned kFewestRegisters = 48;
constexpr std::size_t kCacheLine = 128;
constexpr double kImpossible = std::numeric_limits<double>::infinity();

constexpr double kTrafficCost = 100;  ///< What no choice changes.
constexpr double kExchangeCost = 10;
constexpr double kTwiddleCost = 7;
constexpr double kPairwiseCost = 10;
/// For each sector that a thread's neighbours touch, over those that they fill.
constexpr double kScatterCost = 24;
constexpr double kPartReadCost = 20;
constexpr double kPartWriteCost = 80;
/// Two transforms with the largest radices outgrow the instruction cache.
constexpr double kLongCodeFactor = 1.1;

using Way = std::vector<Step>;

double butterfly_cost(unsigned radix) {
  double cost = 0;
  for (unsigned prime = 2; radix > 1; ++prime) {
    for (; radix % prime == 0; radix /= prime) cost += prime == 2 ? 2.6 : prime + 2;
  }
  return cost;
}

/// Nothing, if neighbouring threads touch enough neighbouring bytes.
double scattering_cost(const Step& step, const End& end, const Access& access, double part_cost) {
  if (end.place == Place::shared) return 0;
  const bool is_batch = access.innermost == Innermost::batch;
  const bool is_own = static_cast<int>(access.innermost) == step.axis;
  unsigned run = 1;
  if (step.order == Order::lanes && is_batch) run = step.lanes;
  if (step.order == Order::lines && !is_batch && !is_own) run = step.lines;
  if (step.order == Order::points && is_own) run = step.slots;
  if (step.order == Order::points && run == step.points) return 0;  // The next line follows.
  const unsigned bytes = run * real_size(access.precision) * (end.place == Place::real ? 1 : 2);
  const bool is_aligned =
      bytes % kSectorBytes == 0 && (step.order == Order::lanes || !step.is_pairwise());
  const double sectors = 1.0 * kSectorBytes / bytes;
  return kScatterCost * std::max(0.0, sectors - 0.25) + (is_aligned ? 0 : sectors * part_cost);
}

void share_out(Step& step, unsigned lanes, unsigned threads) {
  step.lanes = lanes;
  step.slots = std::min(threads / (lanes * step.lines), step.items());
  if (step.items() % step.turns() == 0) step.slots = step.items() / step.turns();
}

class Chooser {
 public:
  Chooser(const PassShape& shape, std::size_t shared_bytes)
      : shape_(shape),
        shared_bytes_(shared_bytes),
        value_size_(complex_size(shape.precision())),
        lane_bytes_(shape.lane_values() * value_size_) {
    for (int axis = 0; axis < shape.axes(); ++axis) ways_.push_back(ways_to_transform(shape, axis));
  }

  BlockShape choose() {
    for (const unsigned lanes : lane_counts()) {
      for (const unsigned threads : thread_counts(lanes)) {
        for (const unsigned values : {8, 12, 16, 20, 24, 28, 32, 48, 96}) {
          consider(lanes, threads, values);
        }
      }
    }
    return best_;
  }

 private:
  /// Lanes that lie side by side should fill a cache line, but give up half of it so that two
  /// blocks fit a multiprocessor. A half spectrum's rows are never aligned, so longer runs waste
  /// less.
  unsigned lanes_across() const {
    auto lanes = static_cast<unsigned>(kCacheLine / value_size_);
    const bool has_reals = reads_real(shape_.kind) || writes_real(shape_.kind);
    const bool writes_bins = shape_.is_mirrored() && !shape_.split.is_first;
    if ((has_reals || writes_bins) && lanes * lane_bytes_ <= 34_KiB) lanes *= 2;
    return lanes * lane_bytes_ > 72_KiB ? lanes / 2 : lanes;
  }

  std::vector<unsigned> lane_counts() const {
    const unsigned most = shape_.most_lanes(shared_bytes_);
    auto enough = static_cast<unsigned>(17_KiB / lane_bytes_);
    // Each round moves its unfinished sums, and so should finish as many.
    if (adds_frames(shape_.role)) {
      const unsigned wanted = std::bit_ceil(shape_.fusion().overlap());
      enough = std::clamp(wanted, enough, static_cast<unsigned>(34_KiB / lane_bytes_));
    }
    if (shape_.is_across_lanes())
      return {std::bit_floor(std::min(std::max(lanes_across(), enough), most))};
    const unsigned usual = std::bit_floor(std::clamp(enough, 1U, std::min(most, kWarp)));
    std::vector<unsigned> counts{usual};
    // Another count may fill the warps better.
    if (!std::has_single_bit(static_cast<unsigned>(shape_.lengths[0]))) {
      for (const unsigned quarters : {5, 6, 7, 8, 12}) {
        const unsigned lanes = usual * quarters / 4;
        if (lanes > counts.back() && lanes <= most) counts.push_back(lanes);
      }
    }
    return counts;
  }

  std::vector<unsigned> thread_counts(unsigned lanes) const {
    const unsigned lines = lanes * std::max(shape_.lines(0), shape_.lines(shape_.axes() - 1));
    const unsigned least = std::max(lines, lanes * shape_.lane_values() / 48);
    const unsigned most = std::min(std::max(lines, lanes * shape_.lane_values() / 3), kMostThreads);
    std::vector<unsigned> counts;
    for (auto warps = divide_up(least, kWarp); warps <= divide_up(most, kWarp); ++warps) {
      counts.push_back(static_cast<unsigned>(warps) * kWarp);
    }
    return counts;
  }

  double cost_of(const Step& step) const {
    double each = kExchangeCost;
    if (step.is_pairwise()) {
      each += kPairwiseCost;
    } else {
      each += butterfly_cost(step.radix) * (step.work == Work::convolve ? 2 : 1);
      if (step.done > 1 && step.radix > 1) each += kTwiddleCost;
    }
    each += scattering_cost(step, step.from, shape_.input, kPartReadCost);
    each += scattering_cost(step, step.to, shape_.output, kPartWriteCost);
    const auto issued = static_cast<double>(round_up(step.threads(), kWarp) * step.values());
    return each * issued / (step.lanes * shape_.lane_values());
  }

  double cost_of(Way& way, unsigned lanes, unsigned threads, unsigned most_values) const {
    double cost = 0;
    for (Step& step : way) {
      share_out(step, lanes, threads);
      // The last turn of a pairwise step has little in it, and its pairs need no temporaries.
      if (step.values() > most_values + (step.is_pairwise() ? 4 : 0)) return kImpossible;
      cost += cost_of(step);
    }
    return cost;
  }

  /// Takes the cheapest way along each axis that gives no thread more than `values`.
  void consider(unsigned lanes, unsigned threads, unsigned values) {
    double cost = kTrafficCost;
    BlockShape block{{}, threads, 0};
    for (std::vector<Way>& ways : ways_) {
      double least = kImpossible;
      const Way* best = nullptr;
      for (Way& way : ways) {
        const double own = cost_of(way, lanes, threads, values);
        if (own < least) std::tie(least, best) = std::pair(own, &way);
      }
      if (best == nullptr) return;
      block.steps.insert(block.steps.end(), best->begin(), best->end());
      cost += least;
    }
    if (busy_threads(block) + kWarp <= threads) return;
    const bool goes_back =
        shape_.role == Role::convolution || shape_.role == Role::spectrogram_gradient;
    if (goes_back && values > 24) cost *= kLongCodeFactor;

    const unsigned needed = registers_for(block, values);
    weigh(block, std::max(needed, kFewestRegisters), cost);
    // A plain transform can do with a few less, which may fit another large block.
    if (!cuts_rows(shape_.role) && needed > kFewestRegisters && threads * needed > kRegisters / 3) {
      weigh(block, needed - 8, cost * 1.05);
    }
  }

  /// A block that adds frames has no use for a warp that only takes the last of the pairs.
  unsigned busy_threads(const BlockShape& block) const {
    unsigned most = 0;
    for (const Step& step : block.steps) {
      if (!step.is_pairwise() || !adds_frames(shape_.role)) most = std::max(most, step.threads());
    }
    return most;
  }

  /// As the compiler is seen to need.
  unsigned registers_for(const BlockShape& block, unsigned values) const {
    const std::size_t bytes = values * value_size_;
    const bool keeps_addresses = block.steps.front().from.chirped && shape_.is_across_lanes();
    std::size_t others = 24;
    // Without room for a window, a filter or a gradient, its loads go out one by one.
    if ((cuts_rows(shape_.role) && bytes >= 128) || shape_.role == Role::spectrogram_gradient)
      others = 32;
    if (keeps_addresses) others = 40;
    return static_cast<unsigned>(round_up(others + bytes * 5 / 16, 8));
  }

  /// Adds what it costs to have too little work on a multiprocessor, and keeps the best block.
  void weigh(const BlockShape& block, unsigned registers, double cost) {
    const std::size_t bytes = block.steps.front().lanes * lane_bytes_;
    const unsigned most_warps = 4 * (kRegisters / 4 / kWarp / registers);
    unsigned blocks = std::clamp(most_warps / (block.threads / kWarp), 1U, 16U);
    while (blocks > 1 &&
           bytes + bytes / 16 + shape_.carried_bytes() > share_of_each(shared_bytes_, blocks))
      --blocks;
    // Registers that it cannot have are spilled.
    const double short_by = registers / std::min(255.0, 1.0 * kRegisters / block.threads);
    cost *= std::max(1.0, short_by * short_by);
    // While one block computes, the others' loads and stores should keep the memory busy.
    cost *= 1 + 0.15 / blocks;
    cost *= 1 + 0.3 * std::max(0.0, 1 - static_cast<double>(blocks * bytes) / 128_KiB);
    cost *= 1 + 0.5 * std::max(0.0, 1 - 1.0 * blocks * block.threads / kMostThreads);
    if (cost >= least_cost_) return;
    least_cost_ = cost;
    best_ = {block.steps, block.threads, blocks};
  }

  const PassShape& shape_;
  const std::size_t shared_bytes_;
  const std::size_t value_size_;
  const std::size_t lane_bytes_;
  std::vector<std::vector<Way>> ways_;  ///< For each axis.
  double least_cost_ = kImpossible;
  BlockShape best_;
};

}  // namespace

BlockShape choose_block_shape(const PassShape& shape, std::size_t shared_bytes) {
  return Chooser(shape, shared_bytes).choose();
}

std::size_t share_of_each(std::size_t shared_bytes, unsigned blocks) {
  constexpr std::size_t kKeptByCuda = 1_KiB;  // For each block.
  return (shared_bytes + kKeptByCuda) / blocks - kKeptByCuda;
}

}  // namespace keel
