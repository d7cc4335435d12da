// Costs are in instructions for each value in a block. The weights were fitted on an H100.
#include "ops/fft/cost_model.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <tuple>

#include "ops/fft/stages.h"
#include "runtime/units.h"

namespace keel {
namespace {

constexpr unsigned kWarp = 32;
constexpr unsigned kMaxThreads = 1024;
constexpr unsigned kRegisters = 65536;  ///< On a multiprocessor, in four equal parts.
constexpr unsigned kMinRegisters = 48;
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

using Stages = std::vector<Stage>;

double butterfly_cost(unsigned radix) {
  double cost = 0;
  for (unsigned prime = 2; radix > 1; ++prime) {
    for (; radix % prime == 0; radix /= prime) cost += prime == 2 ? 2.6 : prime + 2;
  }
  return cost;
}

/// The cost of uncoalesced accesses: zero if neighbouring threads touch enough neighbouring bytes.
double scattering_cost(const Stage& stage, const StageIo& io, const Access& access,
                       double part_cost) {
  if (io.format == Format::shared) return 0;
  const bool is_batch = access.innermost == Innermost::batch;
  const bool is_own = static_cast<int>(access.innermost) == stage.axis;
  unsigned run = 1;
  if (stage.mapping == ThreadMapping::ffts && is_batch) run = stage.ffts_per_block;
  if (stage.mapping == ThreadMapping::lines && !is_batch && !is_own) run = stage.lines_per_fft;
  if (stage.mapping == ThreadMapping::points && is_own) run = stage.threads_per_line;
  if (stage.mapping == ThreadMapping::points && run == stage.points)
    return 0;  // The next line follows.
  const unsigned bytes = run * real_size(access.precision) * (io.format == Format::real ? 1 : 2);
  const bool is_aligned =
      bytes % kSectorBytes == 0 && (stage.mapping == ThreadMapping::ffts || !stage.is_pairwise());
  const double sectors = 1.0 * kSectorBytes / bytes;
  return kScatterCost * std::max(0.0, sectors - 0.25) + (is_aligned ? 0 : sectors * part_cost);
}

void assign_threads(Stage& stage, unsigned ffts, unsigned threads) {
  stage.ffts_per_block = ffts;
  stage.threads_per_line = std::min(threads / (ffts * stage.lines_per_fft), stage.items());
  if (stage.items() % stage.items_per_thread() == 0)
    stage.threads_per_line = stage.items() / stage.items_per_thread();
}

class BlockSearch {
 public:
  BlockSearch(const PassShape& shape, std::size_t shared_bytes)
      : shape_(shape),
        shared_bytes_(shared_bytes),
        value_size_(complex_size(shape.precision())),
        fft_bytes_(shape.values_per_fft() * value_size_) {
    for (int axis = 0; axis < shape.axes(); ++axis)
      candidates_.push_back(candidate_stages(shape, axis));
  }

  BlockShape choose() {
    for (const unsigned ffts : fft_counts()) {
      for (const unsigned threads : thread_counts(ffts)) {
        for (const unsigned values : {8, 12, 16, 20, 24, 28, 32, 48, 96}) {
          consider(ffts, threads, values);
        }
      }
    }
    return best_;
  }

 private:
  /// FFTs that lie side by side should fill a cache line, but give up half of it so that two
  /// blocks fit a multiprocessor. A one-sided spectrum's rows are never aligned, so longer runs
  /// waste less.
  unsigned side_by_side_ffts() const {
    auto ffts = static_cast<unsigned>(kCacheLine / value_size_);
    const bool has_reals = reads_real(shape_.kind) || writes_real(shape_.kind);
    const bool writes_bins = shape_.is_hermitian() && !shape_.four_step.is_first;
    if ((has_reals || writes_bins) && ffts * fft_bytes_ <= 34_KiB) ffts *= 2;
    return ffts * fft_bytes_ > 72_KiB ? ffts / 2 : ffts;
  }

  std::vector<unsigned> fft_counts() const {
    const unsigned max_ffts = shape_.max_ffts_per_block(shared_bytes_);
    const unsigned enough = std::clamp(shape_.fusion.preferred_ffts_per_block,
                                       static_cast<unsigned>(17_KiB / fft_bytes_),
                                       static_cast<unsigned>(34_KiB / fft_bytes_));
    if (shape_.is_batch_innermost())
      return {std::bit_floor(std::min(std::max(side_by_side_ffts(), enough), max_ffts))};
    const unsigned usual = std::bit_floor(std::clamp(enough, 1U, std::min(max_ffts, kWarp)));
    std::vector<unsigned> counts{usual};
    // Another count may fill the warps better.
    if (!std::has_single_bit(static_cast<unsigned>(shape_.lengths[0]))) {
      for (const unsigned quarters : {5, 6, 7, 8, 12}) {
        const unsigned ffts = usual * quarters / 4;
        if (ffts > counts.back() && ffts <= max_ffts) counts.push_back(ffts);
      }
    }
    return counts;
  }

  std::vector<unsigned> thread_counts(unsigned ffts) const {
    const unsigned lines = ffts * std::max(shape_.lines(0), shape_.lines(shape_.axes() - 1));
    const unsigned min_threads = std::max(lines, ffts * shape_.values_per_fft() / 48);
    const unsigned max_threads =
        std::min(std::max(lines, ffts * shape_.values_per_fft() / 3), kMaxThreads);
    std::vector<unsigned> counts;
    for (auto warps = divide_up(min_threads, kWarp); warps <= divide_up(max_threads, kWarp);
         ++warps) {
      counts.push_back(static_cast<unsigned>(warps) * kWarp);
    }
    return counts;
  }

  double cost_of(const Stage& stage) const {
    double each = kExchangeCost;
    if (stage.is_pairwise()) {
      each += kPairwiseCost;
    } else {
      each += butterfly_cost(stage.radix) * (stage.has_two_butterflies() ? 2 : 1);
      if (stage.sub_length > 1 && stage.radix > 1) each += kTwiddleCost;
    }
    each += scattering_cost(stage, stage.in, shape_.input, kPartReadCost);
    each += scattering_cost(stage, stage.out, shape_.output, kPartWriteCost);
    const auto issued =
        static_cast<double>(round_up(stage.threads(), kWarp) * stage.values_per_thread());
    return each * issued / (stage.ffts_per_block * shape_.values_per_fft());
  }

  double cost_of(Stages& stages, unsigned ffts, unsigned threads, unsigned max_values) const {
    double cost = 0;
    for (Stage& stage : stages) {
      assign_threads(stage, ffts, threads);
      // Few threads have a pairwise stage's last item, and its pairs need no temporaries.
      if (stage.values_per_thread() > max_values + (stage.is_pairwise() ? 4 : 0))
        return kImpossible;
      cost += cost_of(stage);
    }
    return cost;
  }

  /// Takes the cheapest stages along each axis that give no thread more than `values`.
  void consider(unsigned ffts, unsigned threads, unsigned values) {
    double cost = kTrafficCost;
    BlockShape block{{}, threads, 0};
    for (std::vector<Stages>& candidates : candidates_) {
      double cheapest = kImpossible;
      const Stages* best = nullptr;
      for (Stages& stages : candidates) {
        const double own = cost_of(stages, ffts, threads, values);
        if (own < cheapest) std::tie(cheapest, best) = std::pair(own, &stages);
      }
      if (best == nullptr) return;
      block.stages.insert(block.stages.end(), best->begin(), best->end());
      cost += cheapest;
    }
    if (busy_threads(block) + kWarp <= threads) return;
    if (shape_.fusion.spectral && values > 24) cost *= kLongCodeFactor;

    const unsigned needed = registers_for(block, values);
    weigh(block, std::max(needed, kMinRegisters), cost);
    // Without operands it can do with a few less, which may fit another large block.
    if (!shape_.fusion.reads_operands && needed > kMinRegisters &&
        threads * needed > kRegisters / 3) {
      weigh(block, needed - 8, cost * 1.05);
    }
  }

  /// In a loop, a warp that only takes the last of the conjugate pairs does not count as busy.
  unsigned busy_threads(const BlockShape& block) const {
    unsigned busy = 0;
    for (const Stage& stage : block.stages) {
      if (!stage.is_pairwise() || !shape_.fusion.in_loop) busy = std::max(busy, stage.threads());
    }
    return busy;
  }

  /// The registers that NVRTC is seen to need for a thread with this many values.
  unsigned registers_for(const BlockShape& block, unsigned values) const {
    const std::size_t bytes = values * value_size_;
    const bool keeps_addresses = block.stages.front().in.chirp && shape_.is_batch_innermost();
    std::size_t others = 24;
    // Without registers for the operands, their loads are issued one by one.
    const bool is_real_spectral = shape_.fusion.spectral && shape_.kind == Kind::r2c;
    if ((shape_.fusion.reads_operands && bytes >= 128) || is_real_spectral) others = 32;
    if (keeps_addresses) others = 40;
    return static_cast<unsigned>(round_up(others + bytes * 5 / 16, 8));
  }

  /// Adds what it costs to have too little work on a multiprocessor, and keeps the best block.
  void weigh(const BlockShape& block, unsigned registers, double cost) {
    const std::size_t bytes = block.stages.front().ffts_per_block * fft_bytes_;
    const unsigned max_warps = 4 * (kRegisters / 4 / kWarp / registers);
    unsigned blocks = std::clamp(max_warps / (block.threads / kWarp), 1U, 16U);
    while (blocks > 1 && bytes + bytes / 16 + shape_.reserved_bytes() >
                             shared_bytes_per_block(shared_bytes_, blocks))
      --blocks;
    // Registers that it cannot have are spilled.
    const double short_by = registers / std::min(255.0, 1.0 * kRegisters / block.threads);
    cost *= std::max(1.0, short_by * short_by);
    // While one block computes, the others' loads and stores should keep the memory busy.
    cost *= 1 + 0.15 / blocks;
    cost *= 1 + 0.3 * std::max(0.0, 1 - static_cast<double>(blocks * bytes) / 128_KiB);
    cost *= 1 + 0.5 * std::max(0.0, 1 - 1.0 * blocks * block.threads / kMaxThreads);
    if (cost >= best_cost_) return;
    best_cost_ = cost;
    best_ = {block.stages, block.threads, blocks};
  }

  const PassShape& shape_;
  const std::size_t shared_bytes_;
  const std::size_t value_size_;
  const std::size_t fft_bytes_;
  std::vector<std::vector<Stages>> candidates_;  ///< For each axis.
  double best_cost_ = kImpossible;
  BlockShape best_;
};

}  // namespace

BlockShape choose_block_shape(const PassShape& shape, std::size_t shared_bytes) {
  return BlockSearch(shape, shared_bytes).choose();
}

std::size_t shared_bytes_per_block(std::size_t shared_bytes, unsigned blocks) {
  constexpr std::size_t kKeptByCuda = 1_KiB;  // For each block.
  return (shared_bytes + kKeptByCuda) / blocks - kKeptByCuda;
}

}  // namespace keel
