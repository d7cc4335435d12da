#include "ops/passes/addressing.h"

#include <algorithm>
#include <limits>

namespace keel {
namespace {

using Member = std::int64_t Dimension::*;

constexpr std::int64_t kLargestInt = std::numeric_limits<int>::max();
constexpr int kOutermost = kMostBatchDimensions - 1;

std::int64_t spacing_of(std::int64_t size, std::int64_t stride) {
  return size > 1 && stride != 0 ? stride : std::numeric_limits<std::int64_t>::max();
}

bool address_axes(std::span<const Dimension> axes, Side& side, Member size, Member stride) {
  side.sizes[1] = 1;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    const std::int64_t step = axes[axis].*size > 1 ? axes[axis].*stride : 1;
    if (step > kLargestInt) return false;
    side.strides[axis] = static_cast<int>(step);
    side.sizes[axis] = static_cast<unsigned>(axes[axis].*size);
  }
  return true;
}

/// Dimensions that step evenly into each other become one, and those with one element go.
std::span<Dimension> merge(std::span<Dimension> batch) {
  std::size_t count = 0;
  for (const Dimension next : batch) {
    if (next.input_size == 1) continue;
    Dimension* const last = count == 0 ? nullptr : &batch[count - 1];
    if (last != nullptr && next.input_stride == last->input_size * last->input_stride &&
        next.output_stride == last->input_size * last->output_stride &&
        next.factor_stride == last->input_size * last->factor_stride) {
      last->input_size *= next.input_size;
    } else {
      batch[count++] = next;
    }
  }
  return batch.first(count);
}

/// Whether the innermost lanes lie side by side in rows of the output that all start a sector.
bool has_aligned_rows(std::span<const Dimension> batch, const Side& output) {
  const auto is_aligned = [](std::int64_t stride) { return stride % kAlignedValues == 0; };
  return batch.front().output_stride == 1 && std::ranges::all_of(output.strides, is_aligned) &&
         std::ranges::all_of(batch.subspan(1), is_aligned, &Dimension::output_stride);
}

bool address_batch(std::span<Dimension> batch, bool may_round, Addressing& addressing) {
  if (batch.size() > kMostBatchDimensions) return false;
  if (batch.size() > 1) {
    std::int64_t& innermost = batch.front().input_size;
    addressing.innermost_lanes = static_cast<unsigned>(innermost);
    if (may_round && has_aligned_rows(batch, addressing.output)) innermost = aligned_row(innermost);
  }
  std::int64_t lanes = 1;
  for (std::size_t i = 0; i < batch.size(); ++i) {
    const std::size_t place = i + 1 == batch.size() ? kOutermost : i;
    addressing.input.batch_strides[place] = batch[i].input_stride;
    addressing.output.batch_strides[place] = batch[i].output_stride;
    addressing.factors.batch_strides[place] = batch[i].factor_stride;
    lanes *= batch[i].input_size;
    if (lanes > kLargestInt) return false;
    if (place != kOutermost)
      addressing.batch_sizes[i] = Divisor(static_cast<unsigned>(batch[i].input_size));
  }
  addressing.lanes = static_cast<unsigned>(lanes);
  return true;
}

unsigned dense_lane_bytes(const Addressing& addressing, const PassShape& shape) {
  const Side& input = addressing.input;
  const unsigned values = input.sizes[0] * input.sizes[1];
  const long long span =
      (input.sizes[0] - 1LL) * input.strides[0] + (input.sizes[1] - 1LL) * input.strides[1] + 1;
  if (addressing.batch_sizes[0].value() > 1 || input.batch_strides[kOutermost] != values ||
      span != values) {
    return 0;
  }
  return values * real_size(shape.input.precision) *
         (reads_real(shape.kind) || is_cosine(shape.role) ? 1 : 2);
}

}  // namespace

std::int64_t input_spacing(const Dimension& dimension) {
  return spacing_of(dimension.input_size, dimension.input_stride);
}

std::int64_t output_spacing(const Dimension& dimension) {
  return spacing_of(dimension.output_size, dimension.output_stride);
}

Access access_to(std::span<const Dimension> dimensions, int axes, Precision precision,
                 bool centered, std::int64_t (*spacing)(const Dimension&)) {
  const auto closest = std::ranges::min_element(dimensions, {}, spacing);
  const auto index = closest - dimensions.begin();
  if (index >= axes) return {precision, Innermost::batch, false, centered};
  return {precision, static_cast<Innermost>(index), spacing(*closest) == 1, centered};
}

std::optional<Addressing> address(const PassShape& shape, std::span<Dimension> dimensions) {
  const std::span axes = dimensions.first(shape.axes());
  const std::span batch = dimensions.subspan(axes.size());
  const bool may_reorder = !cuts_rows(shape.role);
  if (may_reorder) {
    std::ranges::stable_sort(
        batch, {}, shape.input.innermost == Innermost::batch ? input_spacing : output_spacing);
  }
  Addressing addressing{};
  if (!address_axes(axes, addressing.input, &Dimension::input_size, &Dimension::input_stride) ||
      !address_axes(axes, addressing.output, &Dimension::output_size, &Dimension::output_stride) ||
      !address_axes(axes, addressing.factors, &Dimension::length, &Dimension::factor_stride) ||
      !address_batch(merge(batch), may_reorder, addressing)) {
    return std::nullopt;
  }
  const int real_length =
      shape.lengths.at(shape.real_axis()) * (shape.is_mirrored() ? shape.split.other_length : 1);
  addressing.middle_bin = real_length % 2 == 0 ? real_length / 2 : 0;
  addressing.dense_lane_bytes = dense_lane_bytes(addressing, shape);
  return addressing;
}

}  // namespace keel
