// `schedule_passes`: orders the axes of a problem, and pairs them into planes where those fit.
#include <algorithm>
#include <numeric>
#include <span>

#include "ops/fft/addressing.h"
#include "ops/fft/cluster.h"
#include "ops/fft/cost_model.h"
#include "ops/fft/four_step.h"
#include "ops/fft/schedule.h"
#include "runtime/units.h"

namespace keel {
namespace {

using Dimensions = std::vector<Dimension>;

class Scheduler {
 public:
  Scheduler(const Problem& problem, Target target)
      : problem_(problem),
        shared_bytes_(target.shared_bytes),
        target_(target),
        dimensions_(problem.dimensions) {
    // Axes come first, in the order of their passes: from the innermost, which is cheapest to read,
    // except that real values have to be read first and written last.
    const auto batch =
        std::stable_partition(dimensions_.begin(), dimensions_.end(),
                              [](const Dimension& dimension) { return dimension.length > 0; });
    const std::span axes(dimensions_.begin(), batch);
    axes_ = static_cast<int>(axes.size());
    const bool keeps_last = is_onesided(problem.kind);
    std::ranges::stable_sort(axes.first(axes.size() - (keeps_last ? 1 : 0)), {}, input_spacing);
    if (keeps_last) std::rotate(axes.begin(), axes.end() - 1, axes.end());
    if (writes_real(problem.kind)) std::ranges::reverse(axes);
  }

  /// Returns why the kernels cannot do it, or null.
  const char* run() {
    plan_between_passes();
    if (const char* reason = why_no_spectral_functor()) return reason;
    for (int axis = 0; axis < axes_;) {
      // The pair with the real values gains the most, so the pairs are counted from that end.
      const bool may_pair = target_.variant == Variant::specialized && axis + 1 < axes_ &&
                            (!writes_real(problem_.kind) || (axes_ - axis) % 2 == 0);
      if (may_pair && !fits(axis, 2) && add_cluster(axis)) {
        axis += 2;
        continue;
      }
      const int count = may_pair && fits(axis, 2) ? 2 : 1;
      const char* const reason = fits(axis, count) ? add_pass(axis, count) : add_four_step(axis);
      if (reason != nullptr) return reason;
      axis += count;
    }
    const auto uses_workspace = [](const Pass& pass) {
      return pass.output.buffer == Buffer::workspace;
    };
    if (std::ranges::none_of(schedule.passes, uses_workspace)) schedule.workspace_size = 0;
    return nullptr;
  }

  Schedule schedule;

 private:
  bool is_plain() const { return problem_.fusion == Fusion{}; }

  const char* why_no_spectral_functor() const {
    if (!problem_.fusion.spectral || dimensions_[0].length > kMaxLineLength) return nullptr;
    const int count = std::min(axes_, 2);
    return shape_of(part_for(0, count), count).why_no_spectral_functor();
  }

  /// Finds the strides of what one pass leaves for the next.
  void plan_between_passes() {
    between_.resize(dimensions_.size());
    std::ranges::transform(dimensions_, between_.begin(), &Dimension::output_stride);
    if (axes_ == 1) return;
    const Precision working = working_precision(problem_.output);
    needs_workspace_ = writes_real(problem_.kind) || problem_.output != working ||
                       std::any_of(dimensions_.begin() + 1, dimensions_.end(),
                                   [](const Dimension& d) { return d.input_size > d.output_size; });
    if (!needs_workspace_) return;
    std::vector<std::size_t> order(dimensions_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {},
                             [&](std::size_t i) { return input_spacing(dimensions_[i]); });
    std::int64_t stride = 1;
    for (const std::size_t i : order) {
      between_[i] = stride;
      const Dimension& dimension = dimensions_[i];
      const std::int64_t size =
          std::max(i == 0 ? 1 : dimension.input_size,
                   static_cast<int>(i) == axes_ - 1 ? 1 : dimension.output_size);
      stride *= stride == 1 ? aligned_row(size, kAlignedWideValues) : size;
    }
    schedule.workspace_size = between_bytes_ = stride * complex_size(working);
  }

  /// The dimensions as the pass over `count` axes from `first` finds them, with those axes first.
  Dimensions seen_by(int first, int count) const {
    Dimensions seen = dimensions_;
    for (int i = 0; i < static_cast<int>(seen.size()); ++i) {
      if (i < first) seen[i].input_size = seen[i].output_size;
      if (i >= first + count) seen[i].output_size = seen[i].input_size;
      if (first > 0) seen[i].input_stride = between_[i];
      if (first + count < axes_) seen[i].output_stride = between_[i];
    }
    std::rotate(seen.begin(), seen.begin() + first, seen.begin() + first + count);
    return seen;
  }

  /// The part of the problem that the same pass does.
  Problem part_for(int first, int count) const {
    const bool is_first = first == 0;
    const bool is_last = first + count == axes_;
    const Precision working = working_precision(problem_.input);
    const bool is_real = writes_real(problem_.kind) ? is_last : is_first;
    return {.kind = is_real ? problem_.kind : Kind::c2c,
            .input = is_first ? problem_.input : working,
            .output = is_last ? problem_.output : working,
            .centered = problem_.centered,
            .dimensions = seen_by(first, count),
            .fusion = problem_.fusion};
  }

  PassShape shape_of(const Problem& part, int count) const {
    const Dimensions& seen = part.dimensions;
    const PassShape shape{
        .kind = part.kind,
        .lengths = {static_cast<int>(seen[0].length),
                    count == 2 ? static_cast<int>(seen[1].length) : 0},
        .input = access_to(seen, count, part.input, part.centered, input_spacing),
        .output = access_to(seen, count, part.output, part.centered, output_spacing),
        .fusion = part.fusion};
    PassShape narrow = shape;
    narrow.input = interleaved(shape.input, seen, count, input_spacing);
    narrow.output = interleaved(shape.output, seen, count, output_spacing);
    return suits_interleaving(narrow, shared_bytes_) ? narrow : shape;
  }

  bool fits(int first, int count) const {
    for (int axis = first; axis < first + count; ++axis) {
      const std::int64_t length = dimensions_[axis].length;
      if (length > kMaxLineLength || (count == 2 && !is_smooth(length))) return false;
    }
    const PassShape shape = shape_of(part_for(first, count), count);
    int min_ffts = min_ffts_per_block(shape);
    if (is_plain() && count == 1 && shape.is_batch_innermost() && is_smooth(shape.lengths[0])) {
      // Two passes are faster than one that leaves part of each sector unused.
      const bool has_pairs = shape.algorithm(0) == Algorithm::packed;
      min_ffts = kSectorBytes / (has_pairs ? real_size : complex_size)(shape.precision());
    }
    return shape.max_ffts_per_block(shared_bytes_) >= min_ffts;
  }

  Place input_of(int first) const { return first == 0 ? Place{Buffer::input} : between(); }
  Place output_of(int last) const { return last + 1 == axes_ ? Place{Buffer::output} : between(); }
  Place between() const { return {needs_workspace_ ? Buffer::workspace : Buffer::output}; }

  const char* add_pass(int first, int count) {
    Problem part = part_for(first, count);
    PassShape shape = shape_of(part, count);
    for (int axis = 0; axis < count; ++axis) {
      shape.radices.at(axis) = row_radices(shape, axis, shared_bytes_);
    }
    const std::optional<FftParams> params = make_params(shape, part.dimensions);
    if (!params) return kTooScattered;
    schedule.packs_reals |= shape.algorithm(shape.real_axis()) == Algorithm::packed;
    schedule.passes.push_back({shape, *params, input_of(first), output_of(first + count - 1)});
    return nullptr;
  }

  bool add_cluster(int first) {
    return is_plain() && schedule_cluster_of_planes(part_for(first, 2), input_of(first),
                                                    output_of(first + 1), target_, schedule);
  }

  const char* add_four_step(int axis) {
    if (!is_plain()) return "a line is too long for one block of Keel's kernels";
    const Place scratch{Buffer::workspace, round_up(between_bytes_, kSectorBytes)};
    return schedule_four_step(part_for(axis, 1), {input_of(axis), output_of(axis), scratch},
                              target_, schedule);
  }

  const Problem& problem_;
  const std::size_t shared_bytes_;
  const Target target_;
  Dimensions dimensions_;
  int axes_ = 0;
  std::vector<std::int64_t> between_;
  std::size_t between_bytes_ = 0;
  bool needs_workspace_ = false;
};

}  // namespace

int min_ffts_per_block(const PassShape& shape) {
  if (!shape.is_batch_innermost() || shape.algorithm(0) == Algorithm::bluestein) return 1;
  return kSectorBytes / (shape.axes() == 2 ? 4 : 2 * complex_size(shape.precision()));
}

Planned<Schedule> schedule_passes(const Problem& problem, Target target) {
  Scheduler scheduler(problem, target);
  if (const char* reason = scheduler.run()) return Unsupported{reason};
  return std::move(scheduler.schedule);
}

}  // namespace keel
