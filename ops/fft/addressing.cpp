#include "ops/fft/addressing.h"

#include <algorithm>
#include <limits>

#include "runtime/units.h"

namespace keel {
namespace {

using Member = std::int64_t Dimension::*;

constexpr std::int64_t kMaxInt = std::numeric_limits<int>::max();
constexpr int kMaxInterleaved = 31;
constexpr int kOutermost = kMaxBatchDimensions - 1;

std::int64_t spacing_of(std::int64_t size, std::int64_t stride) {
  return size > 1 && stride != 0 ? stride : std::numeric_limits<std::int64_t>::max();
}

bool address_axes(std::span<const Dimension> axes, StridedTensor& tensor, Member size,
                  Member stride) {
  tensor.sizes[1] = 1;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    const std::int64_t step = axes[axis].*size > 1 ? axes[axis].*stride : 1;
    if (step > kMaxInt) return false;
    tensor.strides[axis] = static_cast<int>(step);
    tensor.sizes[axis] = static_cast<unsigned>(axes[axis].*size);
  }
  return true;
}

/// Whether the innermost FFTs lie side by side in rows of the output that all start a sector.
bool has_aligned_rows(std::span<const Dimension> batch, const StridedTensor& output, int unit) {
  const auto is_aligned = [unit](std::int64_t stride) { return stride % unit == 0; };
  return batch.front().output_stride == 1 && std::ranges::all_of(output.strides, is_aligned) &&
         std::ranges::all_of(batch.subspan(1), is_aligned, &Dimension::output_stride);
}

int output_alignment(const PassShape& shape) {
  const bool is_wide = !writes_real(shape.kind) && shape.output.precision == shape.precision();
  return is_wide ? kAlignedWideValues : kAlignedValues;
}

/// The innermost size may be rounded up to a multiple of `unit`.
bool address_batch(std::span<Dimension> batch, int unit, FftParams& params,
                   StridedTensor& operand) {
  if (batch.size() > kMaxBatchDimensions) return false;
  if (batch.size() > 1) {
    std::int64_t& innermost = batch.front().input_size;
    params.batch.innermost_size = static_cast<unsigned>(innermost);
    if (has_aligned_rows(batch, params.output, unit)) innermost = aligned_row(innermost, unit);
  }
  std::int64_t ffts = 1;
  for (std::size_t i = 0; i < batch.size(); ++i) {
    const std::size_t place = i + 1 == batch.size() ? kOutermost : i;
    params.input.batch_strides[place] = batch[i].input_stride;
    params.output.batch_strides[place] = batch[i].output_stride;
    operand.batch_strides[place] = batch[i].operand_stride;
    ffts *= batch[i].input_size;
    if (ffts > kMaxInt) return false;
    if (place != kOutermost)
      params.batch.dimensions[i] = Divisor(static_cast<unsigned>(batch[i].input_size));
  }
  params.batch.size = static_cast<unsigned>(ffts);
  return true;
}

unsigned dense_input_bytes(const FftParams& params, const PassShape& shape) {
  const StridedTensor& input = params.input;
  const unsigned values = input.sizes[0] * input.sizes[1];
  const long long span =
      (input.sizes[0] - 1LL) * input.strides[0] + (input.sizes[1] - 1LL) * input.strides[1] + 1;
  if (params.batch.dimensions[0].value() > 1 || input.batch_strides[kOutermost] != values ||
      span != values) {
    return 0;
  }
  return values * real_size(shape.input.precision) *
         (reads_real(shape.kind) || shape.fusion.real_input ? 1 : 2);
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

Access interleaved(Access access, std::span<const Dimension> dimensions, int axes,
                   std::int64_t (*spacing)(const Dimension&)) {
  for (std::int64_t ffts = 1; access.innermost == Innermost::batch && ffts <= kMaxInterleaved;) {
    const auto next = std::ranges::find(dimensions, ffts, spacing);
    if (next == dimensions.end()) break;
    if (const auto index = next - dimensions.begin(); index < axes) {
      return {access.precision, static_cast<Innermost>(index), false, access.centered,
              static_cast<int>(ffts)};
    }
    ffts *= next->input_size;
  }
  return access;
}

bool suits_interleaving(const PassShape& shape, std::size_t shared_bytes) {
  const std::size_t bytes = std::size_t{1} * shape.fft_multiple() * complex_size(shape.precision());
  // Fewer of them would do if they filled a sector, and leave room for a second block.
  return shape.max_ffts_per_block(shared_bytes) > 0 &&
         (bytes <= kSectorBytes || bytes * shape.values_per_fft() <= 72_KiB);
}

void sort_batch(const PassShape& shape, std::span<Dimension> batch) {
  const bool input_decides =
      shape.input.innermost == Innermost::batch || shape.input.interleaved > 1;
  std::ranges::stable_sort(batch, {}, input_decides ? input_spacing : output_spacing);
}

std::span<Dimension> merge_batch(std::span<Dimension> batch) {
  std::size_t count = 0;
  for (const Dimension next : batch) {
    if (next.input_size == 1) continue;
    Dimension* const last = count == 0 ? nullptr : &batch[count - 1];
    if (last != nullptr && next.input_stride == last->input_size * last->input_stride &&
        next.output_stride == last->input_size * last->output_stride &&
        next.operand_stride == last->input_size * last->operand_stride) {
      last->input_size *= next.input_size;
    } else {
      batch[count++] = next;
    }
  }
  return batch.first(count);
}

unsigned nyquist_bin(const PassShape& shape) {
  const int real_length = shape.lengths.at(shape.real_axis());
  return real_length % 2 == 0 ? real_length / 2 : 0;
}

std::optional<FftParams> make_params(const PassShape& shape, std::span<Dimension> dimensions,
                                     BatchOrder order, StridedTensor* operand) {
  const std::span axes = dimensions.first(shape.axes());
  const std::span batch = dimensions.subspan(axes.size());
  const bool may_reorder = order == BatchOrder::best;
  if (may_reorder) sort_batch(shape, batch);
  FftParams params{};
  StridedTensor unused{};
  if (operand == nullptr) operand = &unused;
  if (!address_axes(axes, params.input, &Dimension::input_size, &Dimension::input_stride) ||
      !address_axes(axes, params.output, &Dimension::output_size, &Dimension::output_stride) ||
      !address_axes(axes, *operand, &Dimension::length, &Dimension::operand_stride) ||
      !address_batch(merge_batch(batch), may_reorder ? output_alignment(shape) : 1, params,
                     *operand)) {
    return std::nullopt;
  }
  params.nyquist_bin = nyquist_bin(shape);
  params.dense_input_bytes = dense_input_bytes(params, shape);
  return params;
}

}  // namespace keel
