#include "ops/fft/shared_layout.h"

#include <algorithm>
#include <array>
#include <limits>
#include <tuple>

namespace keel {
namespace {

/// What all the banks deliver at once.
constexpr std::size_t kBankRowBytes = 128;
constexpr unsigned kThreadsSampled = 128;
constexpr double kNoLimit = std::numeric_limits<double>::infinity();

/// Tries each padding in turn, and counts the bank conflicts by the kernel's own arithmetic.
class PaddingSearch {
 public:
  PaddingSearch(std::vector<Stage>& stages, std::size_t value_size, std::size_t max_bytes)
      : stages_(stages),
        banks_(static_cast<unsigned>(kBankRowBytes / value_size)),
        max_values_(max_bytes / value_size) {
    const auto along = std::ranges::find(stages, ThreadMapping::points, &Stage::mapping);
    if (along != stages.end()) inner_axis_ = along->axis;
    unpadded_size_ = apply();
    for (const Stage& stage : stages) {
      if (stage.in.format == Format::shared) sample(stage, stage.in, &Stage::source);
      if (stage.out.format == Format::shared) sample(stage, stage.out, &Stage::target);
    }
  }

  std::size_t optimize() {
    std::vector<unsigned*> paddings{&after_fft_, &after_line_};
    for (Stage& stage : stages_) {
      if (stage.is_pairwise() || stage.radix == 1) continue;
      const unsigned period =
          stage.has_two_butterflies() ? stage.radix : stage.sub_length * stage.radix;
      if (period == stage.points) continue;
      stage.out.pad_period = period;
      paddings.insert(paddings.begin(), &stage.out.pad);
    }
    for (int sweep = 0; sweep < 2; ++sweep) {
      for (unsigned* padding : paddings) improve(*padding);
    }
    return apply();
  }

 private:
  /// Where the first threads of a stage read or write.
  struct Sample {
    Sample(const Stage* stage, const StageIo* io) : stage(stage), io(io) {}

    const Stage* stage;
    const StageIo* io;
    std::vector<std::pair<Position, unsigned>> threads;
  };

  void improve(unsigned& padding) {
    unsigned best = padding;
    double best_cost = cost(kNoLimit);
    for (padding = 0; padding < banks_; ++padding) {
      if (const double own = cost(best_cost); own < best_cost)
        std::tie(best_cost, best) = std::pair(own, padding);
    }
    padding = best;
  }

  /// Sets the pitches that the paddings give, and returns the size.
  std::size_t apply() {
    std::array<unsigned, 2> extents{1, 1};
    for (std::size_t i = 0; i < stages_.size(); ++i) {
      Stage& stage = stages_[i];
      if (i + 1 < stages_.size()) {
        stages_[i + 1].in.pad_period = stage.out.pad_period;
        stages_[i + 1].in.pad = stage.out.pad;
      }
      const unsigned extent = stage.out.padded(stage.points - 1) + (stage.has_pairs() ? 2 : 1);
      extents.at(stage.axis) = std::max(extents.at(stage.axis), extent);
    }
    const unsigned outer_pitch = extents.at(inner_axis_) + after_line_;
    const unsigned fft_pitch = outer_pitch * extents.at(1 - inner_axis_) + after_fft_;
    for (Stage& stage : stages_) {
      stage.fft_pitch = fft_pitch;
      stage.point_pitch = stage.axis == inner_axis_ ? 1 : outer_pitch;
      stage.line_pitch = stage.axis == inner_axis_ ? outer_pitch : 1;
    }
    return std::size_t{fft_pitch} * stages_.front().ffts_per_block;
  }

  /// The other points of an item are all the same distance further on, so they fare alike.
  void sample(const Stage& stage, const StageIo& io,
              Point (Stage::*point_of)(unsigned, unsigned) const) {
    Sample& sample = samples_.emplace_back(&stage, &io);
    for (unsigned thread = 0; thread < std::min(stage.threads(), kThreadsSampled); ++thread) {
      const Position at = stage.position(thread);
      sample.threads.emplace_back(at, (stage.*point_of)(at.rank, 0).start);
    }
  }

  /// The mean number of wavefronts that an access takes, which bank conflicts raise above 1.
  double wavefronts(const Sample& sample) const {
    const std::size_t threads = sample.threads.size();
    unsigned total = 0;
    for (std::size_t first = 0; first < threads; first += banks_) {
      std::array<unsigned, 16> hits{};
      for (std::size_t thread = first; thread < std::min(first + banks_, threads); ++thread) {
        const auto [at, point] = sample.threads[thread];
        ++hits[sample.stage->shared_index(*sample.io, at, {point, 0}) & (banks_ - 1)];
      }
      total += std::ranges::max(hits);
    }
    return static_cast<double>(total * banks_) / static_cast<double>(threads);
  }

  /// Shared memory comes out of the cache, so a little conflict is better than much padding.
  /// It stops counting once it must exceed `limit`.
  double cost(double limit) {
    const std::size_t size = apply();
    if (size > max_values_) return kNoLimit;
    double sum = 3 * static_cast<double>(size) / static_cast<double>(unpadded_size_);
    sum += static_cast<double>(samples_.size());
    for (const Sample& sample : samples_) {
      if (sum >= limit) break;
      sum += wavefronts(sample) - 1;
    }
    return sum;
  }

  std::vector<Stage>& stages_;
  const unsigned banks_;  ///< In values, and so the threads that are served together.
  const std::size_t max_values_;
  std::vector<Sample> samples_;
  std::size_t unpadded_size_ = 0;
  int inner_axis_ = 0;
  unsigned after_line_ = 0;
  unsigned after_fft_ = 0;
};

}  // namespace

std::size_t lay_out_shared_memory(std::vector<Stage>& stages, std::size_t value_size,
                                  std::size_t max_bytes) {
  if (stages.front().out.format != Format::shared) return 0;
  return PaddingSearch(stages, value_size, max_bytes).optimize();
}

}  // namespace keel
