#include "ops/passes/shared_layout.h"

#include <algorithm>
#include <array>
#include <limits>
#include <tuple>

namespace keel {
namespace {

/// What all the banks deliver at once.
constexpr std::size_t kBankRowBytes = 128;
constexpr unsigned kThreadsSampled = 128;

/// Tries each padding in turn, and counts the conflicts by the kernel's own arithmetic.
class Layout {
 public:
  Layout(std::vector<Step>& steps, std::size_t value_size, std::size_t most_bytes)
      : steps_(steps),
        banks_(static_cast<unsigned>(kBankRowBytes / value_size)),
        most_values_(most_bytes / value_size) {
    const auto along = std::ranges::find(steps, Order::points, &Step::order);
    if (along != steps.end()) inner_axis_ = along->axis;
    unpadded_size_ = apply();
  }

  std::size_t settle() {
    std::vector<unsigned*> paddings{&after_lane_, &after_line_};
    for (Step& step : steps_) {
      if (step.is_pairwise() || step.radix == 1) continue;
      const unsigned period = step.work == Work::convolve ? step.radix : step.done * step.radix;
      if (period == step.points) continue;
      step.to.period = period;
      paddings.insert(paddings.begin(), &step.to.gap);
    }
    for (int sweep = 0; sweep < 2; ++sweep) {
      for (unsigned* padding : paddings) improve(*padding);
    }
    return apply();
  }

 private:
  void improve(unsigned& padding) {
    unsigned best = padding;
    double least = cost();
    for (padding = 0; padding < banks_; ++padding) {
      if (const double own = cost(); own < least) std::tie(least, best) = std::pair(own, padding);
    }
    padding = best;
  }

  /// Sets the pitches that the paddings give, and returns the size.
  std::size_t apply() {
    std::array<unsigned, 2> extents{1, 1};
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      Step& step = steps_[i];
      if (i + 1 < steps_.size()) {
        steps_[i + 1].from.period = step.to.period;
        steps_[i + 1].from.gap = step.to.gap;
      }
      const unsigned extent = step.to.padded(step.points - 1) + (step.is_pairwise() ? 2 : 1);
      extents.at(step.axis) = std::max(extents.at(step.axis), extent);
    }
    const unsigned outer_pitch = extents.at(inner_axis_) + after_line_;
    const unsigned lane_pitch = outer_pitch * extents.at(1 - inner_axis_) + after_lane_;
    for (Step& step : steps_) {
      step.lane_pitch = lane_pitch;
      step.point_pitch = step.axis == inner_axis_ ? 1 : outer_pitch;
      step.line_pitch = step.axis == inner_axis_ ? outer_pitch : 1;
    }
    return std::size_t{lane_pitch} * steps_.front().lanes;
  }

  /// The mean number of turns that an access takes. The other points of an item are all the same
  /// distance further on, so they fare alike.
  double turns(const Step& step, bool writing) const {
    const End& end = writing ? step.to : step.from;
    if (end.place != Place::shared) return 0;
    const unsigned threads = std::min(step.threads(), kThreadsSampled);
    unsigned total = 0;
    for (unsigned first = 0; first < threads; first += banks_) {
      std::array<unsigned, 16> meeting{};
      for (unsigned thread = first; thread < std::min(first + banks_, threads); ++thread) {
        const Position at = step.position(thread);
        const Point point = writing ? step.target(at.slot, 0) : step.source(at.slot, 0);
        ++meeting[step.shared_index(end, at, point) % banks_];
      }
      total += std::ranges::max(meeting);
    }
    return static_cast<double>(total * banks_) / threads;
  }

  /// Shared memory comes out of the cache, so a little conflict is better than much padding.
  double cost() {
    const std::size_t size = apply();
    if (size > most_values_) return std::numeric_limits<double>::infinity();
    double sum = 3 * static_cast<double>(size) / static_cast<double>(unpadded_size_);
    for (const Step& step : steps_) sum += turns(step, false) + turns(step, true);
    return sum;
  }

  std::vector<Step>& steps_;
  const unsigned banks_;  ///< In values, and so the threads that are served together.
  const std::size_t most_values_;
  std::size_t unpadded_size_ = 0;
  int inner_axis_ = 0;
  unsigned after_line_ = 0;
  unsigned after_lane_ = 0;
};

}  // namespace

std::size_t lay_out_shared_memory(std::vector<Step>& steps, std::size_t value_size,
                                  std::size_t most_bytes) {
  if (steps.front().to.place != Place::shared) return 0;
  return Layout(steps, value_size, most_bytes).settle();
}

}  // namespace keel
