// Costs are in instructions for each value in a block.
#include "ops/fft/cost_model.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <mutex>
#include <tuple>

#include "ops/fft/cost_weights.h"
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
constexpr double kTwiddleCost = 7;
constexpr double kPairwiseCost = 10;
/// For each sector that a thread's neighbours touch, over those that they fill.
constexpr double kScatterCost = 24;
constexpr double kPartReadCost = 20;
constexpr double kPartWriteCost = 80;

using Stages = std::vector<Stage>;

constexpr auto kButterflyCosts = [] {
  std::array<double, kMaxRadix + 1> costs{};
  for (unsigned radix = 2, prime = 2; radix <= kMaxRadix; ++radix, prime = 2) {
    while (radix % prime != 0) ++prime;
    costs[radix] = costs[radix / prime] + (prime == 2 ? 2.6 : prime + 2);
  }
  return costs;
}();

/// What a thread may hold.
constexpr std::array kValueLimits{8U, 12U, 16U, 20U, 24U, 28U, 32U, 48U, 96U};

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
  if (stage.interleaved != static_cast<unsigned>(access.interleaved)) run = 1;
  if (stage.mapping == ThreadMapping::points && run == stage.points)
    return 0;  // The next line follows.
  run *= std::min<unsigned>(stage.interleaved, access.interleaved);
  const unsigned bytes = run * real_size(access.precision) * (io.format == Format::real ? 1 : 2);
  const bool has_odd_rows =
      stage.has_pairs() || (io.format == Format::real && stage.points % 2 == 1);
  const bool is_aligned =
      bytes % kSectorBytes == 0 && (stage.mapping == ThreadMapping::ffts || !has_odd_rows);
  const double sectors = 1.0 * kSectorBytes / bytes;
  return kScatterCost * std::max(0.0, sectors - 0.25) + (is_aligned ? 0 : sectors * part_cost);
}

void assign_threads(Stage& stage, unsigned ffts, unsigned threads) {
  stage.ffts_per_block = ffts;
  stage.threads_per_line = std::min(threads / (ffts * stage.lines_per_fft), stage.tasks());
  if (stage.tasks() % stage.tasks_per_thread() == 0)
    stage.threads_per_line = stage.tasks() / stage.tasks_per_thread();
}

/// FFTs that lie side by side should fill a cache line, but give up half of it so that two blocks
/// fit a multiprocessor. Real values, and each of two halves, take twice as many for that.
unsigned side_by_side_ffts(const PassShape& shape, std::size_t fft_bytes) {
  auto ffts = static_cast<unsigned>(kCacheLine / complex_size(shape.precision()));
  const bool has_reals = reads_real(shape.kind) || writes_real(shape.kind);
  if ((has_reals || shape.fusion.has_two_halves) && ffts * fft_bytes <= 34_KiB) ffts *= 2;
  return ffts * fft_bytes > 72_KiB ? ffts / 2 : ffts;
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
      for (const unsigned threads : thread_counts(ffts)) consider(ffts, threads);
    }
    return best_;
  }

 private:
  std::vector<unsigned> fft_counts() const {
    if (shape_.fusion.ffts_per_block > 0) return {shape_.fusion.ffts_per_block};
    const unsigned max_ffts = shape_.max_ffts_per_block(shared_bytes_);
    const unsigned usual = usual_ffts_per_block(shape_, shared_bytes_);
    if (shape_.is_batch_innermost()) return {usual};
    // Another count may fill the warps better, or leave room for more blocks.
    const auto multiple = static_cast<unsigned>(shape_.fft_multiple());
    const bool is_regular = std::has_single_bit(multiple * shape_.points(0));
    std::vector<unsigned> counts{usual};
    const auto add = [&](unsigned eighths) {
      const unsigned ffts = usual * eighths / 8 / multiple * multiple;
      if (ffts > 0 && ffts <= max_ffts && std::ranges::count(counts, ffts) == 0)
        counts.push_back(ffts);
    };
    if (shape_.axes() == 2) add(4);
    if (is_regular) return counts;
    if (weights_.has_small_blocks) add(3);
    if (has_short_odd_lines(shape_) && is_onesided(shape_.kind)) add(16);
    for (const unsigned eighths : {10, 12, 14, 16, 24}) {
      if (eighths <= 12 || !has_short_lines(shape_)) add(eighths);
    }
    return counts;
  }

  std::vector<unsigned> thread_counts(unsigned ffts) const {
    const unsigned lines = ffts * std::max(shape_.lines(0), shape_.lines(shape_.axes() - 1));
    const unsigned min_threads = std::max(lines, ffts * shape_.values_per_fft() / 48);
    const unsigned max_threads =
        std::min(std::max(lines, ffts * shape_.values_per_fft() / 2), kMaxThreads);
    std::vector<unsigned> counts;
    for (auto warps = divide_up(min_threads, kWarp); warps <= divide_up(max_threads, kWarp);
         ++warps) {
      counts.push_back(static_cast<unsigned>(warps) * kWarp);
    }
    return counts;
  }

  double cost_of(const Stage& stage) const {
    double each = weights_.exchange;
    if (stage.has_pairs()) each += kPairwiseCost;
    if (stage.mirrored && stage.op == StageOp::r2c_post) each += weights_.mirrored_store;
    if (!stage.is_pairwise()) {
      each += kButterflyCosts[stage.radix] * (stage.has_two_butterflies() ? 2 : 1);
      if (stage.is_twiddled()) each += kTwiddleCost;
    }
    each += weights_.read_scatter * scattering_cost(stage, stage.in, shape_.input, kPartReadCost);
    each +=
        weights_.write_scatter * scattering_cost(stage, stage.out, shape_.output, kPartWriteCost);
    for (const StageIo* io : {&stage.in, &stage.out}) {
      if (io->format != Format::shared) each += weights_.line_address / stage.values_per_thread();
    }
    const auto issued =
        static_cast<double>(round_up(stage.threads(), kWarp) * stage.values_per_thread());
    return each * issued / (stage.ffts_per_block * shape_.values_per_fft());
  }

  struct Choice {
    double cost = kImpossible;
    const Stages* stages = nullptr;
  };
  using Choices = std::array<Choice, kValueLimits.size()>;

  /// The cheapest of one axis's candidates under each of the limits.
  Choices cheapest(std::vector<Stages>& candidates, unsigned ffts, unsigned threads) const {
    Choices choices;
    for (Stages& stages : candidates) {
      double cost = 0;
      unsigned values = 0;
      for (Stage& stage : stages) {
        assign_threads(stage, ffts, threads);
        // Few threads have a pairwise stage's last item, and its pairs need no temporaries.
        const unsigned own = stage.values_per_thread();
        values = std::max(values, stage.is_pairwise() ? std::max(own, 4U) - 4 : own);
        cost += cost_of(stage);
        if (cost >= choices.front().cost) break;
      }
      for (std::size_t i = 0; i < choices.size(); ++i) {
        if (values <= kValueLimits[i] && cost < choices[i].cost) choices[i] = {cost, &stages};
      }
    }
    return choices;
  }

  void consider(unsigned ffts, unsigned threads) {
    std::array<Choices, 2> axes;
    for (std::size_t axis = 0; axis < candidates_.size(); ++axis) {
      axes.at(axis) = cheapest(candidates_[axis], ffts, threads);
    }
    for (std::size_t i = 0; i < kValueLimits.size(); ++i) {
      double cost = kTrafficCost;
      for (std::size_t axis = 0; axis < candidates_.size(); ++axis) cost += axes.at(axis)[i].cost;
      // `weigh` only adds to it.
      if (cost >= best_cost_) continue;
      BlockShape block{{}, threads, 0};
      for (std::size_t axis = 0; axis < candidates_.size(); ++axis) {
        const Stages& stages = *axes.at(axis)[i].stages;
        block.stages.insert(block.stages.end(), stages.begin(), stages.end());
      }
      consider(block, kValueLimits[i], cost);
    }
  }

  /// No thread of `block` has more than `values`.
  void consider(const BlockShape& block, unsigned values, double cost) {
    const unsigned threads = block.threads;
    if (busy_threads(block) + kWarp <= threads) return;
    if (values > 24) cost *= 1 + weights_.many_values;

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
      if (!stage.is_pairwise() || !(shape_.fusion.in_loop || shape_.fusion.ffts_per_block > 0))
        busy = std::max(busy, stage.threads());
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

  /// Only the GPUs with the most shared memory can have over 16 on a multiprocessor.
  unsigned max_blocks() const {
    return weights_.has_small_blocks && shared_bytes_ >= 163_KiB ? 24 : 16;
  }

  /// Adds what it costs to have too little work on a multiprocessor, and keeps the best block.
  void weigh(const BlockShape& block, unsigned registers, double cost) {
    const std::size_t bytes = block.stages.front().ffts_per_block * fft_bytes_;
    const unsigned max_warps = 4 * (kRegisters / 4 / kWarp / registers);
    unsigned blocks = std::clamp(max_warps / (block.threads / kWarp), 1U, max_blocks());
    while (blocks > 1 && bytes + bytes / 16 + shape_.reserved_bytes() >
                             shared_bytes_per_block(shared_bytes_, blocks))
      --blocks;
    // Registers that it cannot have are spilled.
    const double short_by = registers / std::min(255.0, 1.0 * kRegisters / block.threads);
    cost *= std::max(1.0, short_by * short_by);
    // While one block computes, the others' loads and stores should keep the memory busy.
    cost *= 1 + weights_.lone_block / blocks;
    cost *=
        1 + weights_.few_bytes * std::max(0.0, 1 - static_cast<double>(blocks * bytes) / 128_KiB);
    cost *=
        1 + weights_.few_threads * std::max(0.0, 1 - 1.0 * blocks * block.threads / kMaxThreads);
    cost *= 1 + weights_.barrier * std::log2(1.0 * block.threads / kWarp);
    if (cost >= best_cost_) return;
    best_cost_ = cost;
    best_ = {block.stages, block.threads, blocks};
  }

  const PassShape& shape_;
  const CostWeights weights_ = weights_for(shape_);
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

unsigned usual_ffts_per_block(const PassShape& shape, std::size_t shared_bytes) {
  const std::size_t fft_bytes =
      std::size_t{1} * shape.values_per_fft() * complex_size(shape.precision());
  const unsigned enough =
      std::clamp(shape.fusion.preferred_ffts_per_block, static_cast<unsigned>(17_KiB / fft_bytes),
                 static_cast<unsigned>(34_KiB / fft_bytes));
  unsigned wanted = std::min(enough, kWarp);
  if (has_short_lines(shape)) wanted = std::min<unsigned>(4608 / fft_bytes, 4 * kWarp);
  if (shape.is_batch_innermost()) wanted = std::max(side_by_side_ffts(shape, fft_bytes), enough);
  const unsigned multiple = shape.fft_multiple();
  const unsigned max_ffts = shape.max_ffts_per_block(shared_bytes);
  return std::bit_floor(std::clamp(wanted, multiple, max_ffts) / multiple) * multiple;
}

Radices row_radices(const PassShape& shape, int axis, std::size_t shared_bytes) {
  const Access dense{shape.precision()};
  const bool spectral = shape.fusion.spectral;
  PassShape row{.kind = shape.kind_of(axis),
                .lengths = {shape.lengths.at(axis), 0},
                .input = dense,
                .output = dense,
                .fusion = {.spectral = spectral, .reads_operands = spectral}};
  // The search is too slow to repeat for each batch size. There are some thousands of these keys.
  using Key = std::tuple<Kind, Algorithm, int, Precision, bool, std::size_t>;
  static std::mutex mutex;
  static auto& found = *new std::map<Key, Radices>;
  const Key key{row.kind, row.algorithm(0), row.points(0), row.precision(), spectral, shared_bytes};
  const std::lock_guard lock(mutex);
  const auto [entry, is_new] = found.try_emplace(key);
  if (is_new) entry->second = radices_of(choose_block_shape(row, shared_bytes).stages, 0);
  return entry->second;
}

std::size_t shared_bytes_per_block(std::size_t shared_bytes, unsigned blocks) {
  constexpr std::size_t kKeptByCuda = 1_KiB;  // For each block.
  return (shared_bytes + kKeptByCuda) / blocks - kKeptByCuda;
}

}  // namespace keel
