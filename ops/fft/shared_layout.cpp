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
  void improve(unsigned& padding) {
    unsigned best = padding;
    double best_cost = cost();
    for (padding = 0; padding < banks_; ++padding) {
      if (const double own = cost(); own < best_cost)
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
      const unsigned extent = stage.out.padded(stage.points - 1) + (stage.is_pairwise() ? 2 : 1);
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

  /// The mean number of wavefronts that an access takes, which bank conflicts raise above 1. The
  /// other points of an item are all the same distance further on, so they fare alike.
  double wavefronts(const Stage& stage, bool writing) const {
    const StageIo& io = writing ? stage.out : stage.in;
    if (io.format != Format::shared) return 0;
    const unsigned threads = std::min(stage.threads(), kThreadsSampled);
    unsigned total = 0;
    for (unsigned first = 0; first < threads; first += banks_) {
      std::array<unsigned, 16> hits{};
      for (unsigned thread = first; thread < std::min(first + banks_, threads); ++thread) {
        const Position at = stage.position(thread);
        const Point point = writing ? stage.target(at.rank, 0) : stage.source(at.rank, 0);
        ++hits[stage.shared_index(io, at, point) % banks_];
      }
      total += std::ranges::max(hits);
    }
    return static_cast<double>(total * banks_) / threads;
  }

  /// Shared memory comes out of the cache, so a little conflict is better than much padding.
  double cost() {
    const std::size_t size = apply();
    if (size > max_values_) return std::numeric_limits<double>::infinity();
    double sum = 3 * static_cast<double>(size) / static_cast<double>(unpadded_size_);
    for (const Stage& stage : stages_) sum += wavefronts(stage, false) + wavefronts(stage, true);
    return sum;
  }

  std::vector<Stage>& stages_;
  const unsigned banks_;  ///< In values, and so the threads that are served together.
  const std::size_t max_values_;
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
