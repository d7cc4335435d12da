#include "plugin/operators/fft/staged_transform.h"

#include <ATen/ops/add.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/real.h>
#include <ATen/ops/view_as_complex.h>
#include <ATen/ops/view_as_real.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "ops/fft/cufft_planner.h"
#include "plugin/compat/autograd.h"
#include "plugin/compat/tensor_internals.h"
#include "plugin/operators/common/dtypes_and_dims.h"

namespace keel {
namespace {

/// A transform with its dimensions rearranged: the batch first, and the one-sided dimension last.
struct Staging {
  c10::DimVector permutation;
  c10::DimVector lengths;
  c10::DimVector padded_sizes;
  at::ScalarType precision;  ///< The real dtype that the engine computes in.
};

/// cuFFT has float16 transforms only at powers of two, and up to four billion values.
bool has_half_transform(const Staging& staging) {
  const auto is_power = [](std::uint64_t length) {
    return length > 1 && std::has_single_bit(length);
  };
  return std::ranges::all_of(staging.lengths, is_power) &&
         c10::multiply_integers(staging.padded_sizes) <= std::numeric_limits<int>::max();
}

Staging arrange(const at::Tensor& input, const Transform& transform, const OutputLayout& layout) {
  const auto& dims = transform.dims;
  const auto rank = [&](std::int64_t dim) {
    if (is_onesided(transform.kind) && dim == dims.back()) return 2;
    return static_cast<int>(std::ranges::count(dims, dim));
  };
  Staging staging{layout.order, {}, {}, working_dtype(input.scalar_type())};
  std::ranges::stable_sort(staging.permutation, {}, rank);
  for (const std::int64_t dim : staging.permutation) {
    const auto i = static_cast<std::size_t>(std::ranges::find(dims, dim) - dims.begin());
    if (i == dims.size()) {
      staging.padded_sizes.push_back(input.size(dim));
    } else {
      staging.lengths.push_back(transform.lengths[i].expect_int());
      staging.padded_sizes.push_back(transform.whole_input_length(i).expect_int());
    }
  }
  if (transform.allows_half_arithmetic && transform.precision == at::kHalf &&
      has_half_transform(staging)) {
    staging.precision = at::kHalf;
  }
  return staging;
}

/// `as_strided`, which is skipped if it would change nothing.
at::Tensor restrided(const at::Tensor& tensor, c10::IntArrayRef sizes, c10::IntArrayRef strides) {
  const bool is_same = tensor.sizes() == sizes && tensor.strides() == strides;
  return is_same ? tensor : tensor.as_strided(sizes, strides);
}

/// As real numbers, so that a factor does not turn an infinite part into a NaN in the other.
at::Tensor as_reals(const at::Tensor& tensor) {
  return tensor.is_complex() ? at::view_as_real(tensor) : tensor;
}

void apply_interior_scale(const at::Tensor& spectrum, std::int64_t length, double scale) {
  if (scale != 1) as_reals(spectrum.slice(-1, 1, (length + 1) / 2)).mul_(scale);
}

/// Any number of trailing dimensions, three at a time.
at::Tensor transform_trailing(const at::Tensor& data, const DenseCall& call,
                              const DenseEngine& engine) {
  if (call.lengths.size() <= kMaxCufftDimensions) return engine(data.contiguous(), call);
  const std::size_t outer_count = call.lengths.size() - kMaxCufftDimensions;
  const DenseCall inner_call{call.kind, call.lengths.slice(outer_count), call.inverse,
                             /*preserves_input=*/false, call.subplan};
  const DenseCall outer_call{Kind::c2c, call.lengths.slice(0, outer_count), call.inverse,
                             /*preserves_input=*/false, call.subplan + 1};
  const auto inner = [&](const at::Tensor& tensor) {
    return transform_trailing(tensor, inner_call, engine);
  };
  const auto outer = [&](const at::Tensor& tensor) {
    const auto front = dimension_range(0, kMaxCufftDimensions);
    const auto back = dimension_range(-std::int64_t{kMaxCufftDimensions}, kMaxCufftDimensions);
    return transform_trailing(tensor.movedim(back, front), outer_call, engine).movedim(front, back);
  };
  return call.kind == Kind::c2r ? inner(outer(data)) : outer(inner(data));
}

Kind engine_kind(const Transform& transform) {
  return is_onesided(transform.kind) ? transform.kind : Kind::c2c;
}

at::ScalarType engine_input_dtype(const Staging& staging, Kind kind) {
  return real_or_complex(staging.precision, reads_real(kind));
}

/// The engine wants its input padded, contiguous and aligned.
bool suits_engine(const at::Tensor& permuted, const Staging& staging, Kind kind) {
  const std::size_t alignment = 2 * c10::elementSize(staging.precision);
  return permuted.scalar_type() == engine_input_dtype(staging, kind) &&
         permuted.sizes() == c10::IntArrayRef(staging.padded_sizes) && permuted.is_contiguous() &&
         reinterpret_cast<std::uintptr_t>(permuted.const_data_ptr()) % alignment == 0;
}

at::Tensor permuted_input(const at::Tensor& input, const Staging& staging) {
  return std::ranges::is_sorted(staging.permutation) ? input : input.permute(staging.permutation);
}

/// Whether the copy that the engine needs applies the scale too. Only a C2R has one in every
/// layout, so that the bits are the same. One that converts would round the product to the input's
/// dtype, and in float16 small bins would underflow.
bool scales_input(const at::Tensor& input, const Staging& staging, Kind kind) {
  return kind == Kind::c2r && input.scalar_type() == engine_input_dtype(staging, kind) &&
         staging.precision != at::kHalf;
}

at::Tensor staged_copy(const at::Tensor& permuted, const Staging& staging, Kind kind,
                       double scale) {
  at::Tensor staged =
      at::empty(staging.padded_sizes, permuted.options().dtype(engine_input_dtype(staging, kind)));
  if (staged.sizes() != permuted.sizes()) staged.zero_();
  copy_scaled(restrided(staged, permuted.sizes(), staged.strides()), permuted, scale);
  return staged;
}

/// Moves point 0 of each trailing dimension to the middle, or with a direction of -1 back.
at::Tensor shift(const at::Tensor& data, c10::IntArrayRef lengths, int direction) {
  c10::DimVector shifts;
  for (const std::int64_t length : lengths) shifts.push_back(length / 2 * direction);
  return data.roll(shifts, dimension_range(-std::ssize(lengths), lengths.size()));
}

/// Crops and scales the engine's result into the layout, in place if it has that layout already.
at::Tensor finish_output(const at::Tensor& result, const Staging& staging,
                         const OutputLayout& layout, double scale) {
  c10::DimVector strides(staging.permutation.size());
  for (std::size_t i = 0; i < strides.size(); ++i) {
    strides[staging.permutation[i]] = result.strides()[i];
  }
  const c10::IntArrayRef sizes = c10::asIntArrayRefUnchecked(layout.sizes);
  const c10::IntArrayRef wanted = c10::asIntArrayRefUnchecked(layout.strides);
  bool fits = c10::multiply_integers(sizes) * result.itemsize() == result.storage().nbytes() &&
              result.dtype() == layout.options.dtype();
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    fits = fits && (sizes[dim] == 1 || strides[dim] == wanted[dim]);
  }
  at::Tensor output = fits ? restrided(result, sizes, wanted) : layout.allocate();
  copy_scaled(output, fits ? output : restrided(result, sizes, strides), scale);
  return output;
}

}  // namespace

void copy_scaled(const at::Tensor& to, const at::Tensor& from, double scale) {
  if (scale == 1) {
    if (!to.is_same(from)) to.copy_(from);
    return;
  }
  const BelowAutograd untracked;
  at::Tensor reals = as_reals(to);
  // With a plain number, mul_out would go through a temporary as large as the output.
  at::mul_out(reals, to.is_same(from) ? reals : as_reals(from), compat::wrapped_number(scale));
}

void make_hermitian(const at::Tensor& spectrum, c10::IntArrayRef lengths) {
  // Those bins are the first and, at an even length, the last. This views their two parts.
  const at::Tensor reals = at::view_as_real(spectrum);
  c10::DimVector sizes(reals.sizes());
  c10::DimVector strides(reals.strides());
  const std::int64_t last = spectrum.dim() - 1;
  sizes[last] = 2 - lengths.back() % 2;
  strides[last] *= lengths.back() / 2;
  if (lengths.size() == 1) {
    sizes.back() = 1;
    reals.as_strided(sizes, strides, reals.storage_offset() + 1).zero_();
    return;
  }
  at::Tensor edges = reals.as_strided(sizes, strides);

  // They become the mean of themselves and their conjugate mirror image. In a spectrum with three
  // bins along a new dimension, bin 2 is that image of bin 1, which ATen writes in one kernel.
  sizes.insert(sizes.begin(), 3);
  const at::Tensor bins = at::empty(sizes, reals.options());
  const at::Tensor half = bins[1];
  copy_scaled(half, edges, 0.5);
  c10::DimVector dims = dimension_range(-std::ssize(lengths), lengths.size());
  dims.back() = 0;
  compat::fill_with_conjugate_symmetry(at::view_as_complex(bins), dims);
  at::add_out(edges, half, bins[2]);
}

at::Tensor staged_transform(const at::Tensor& input, const Transform& transform,
                            const OutputLayout& layout, MakeEngine make_engine) {
  // The result may be a view of a temporary, which autograd has no need to know.
  const BelowAutograd untracked;
  if (input.numel() == 0 || std::ranges::count(layout.sizes, 0) > 0) {
    return layout.allocate().zero_();
  }
  const Staging staging = arrange(input, transform, layout);
  const std::int64_t last_length = staging.lengths.back();
  const Kind kind = engine_kind(transform);
  // One-sided engines go one way only. The other way is the same with the spectrum conjugated.
  const bool inverse = is_onesided(kind) ? kind == Kind::c2r : transform.inverse;
  const bool conjugated = inverse != transform.inverse;
  const auto adjust_spectrum = [&](const at::Tensor& spectrum) {
    if (conjugated) spectrum.conj_physical_();
    apply_interior_scale(spectrum, last_length, transform.interior_scale());
  };

  const at::Tensor permuted = permuted_input(input, staging);
  const bool scales_first = scales_input(input, staging, kind);
  const double first_scale = scales_first ? transform.scale() : 1;
  const bool changes_input =
      kind == Kind::c2r && (first_scale != 1 || conjugated || transform.interior_scale() != 1);
  const bool copies = changes_input || !suits_engine(permuted, staging, kind);
  at::Tensor data = copies ? staged_copy(permuted, staging, kind, first_scale) : permuted;
  if (kind == Kind::c2r) adjust_spectrum(data);
  if (transform.centered) data = shift(data, staging.lengths, -1);
  const DenseCall call{kind, staging.lengths, inverse, kind == Kind::c2r && !copies};
  data = transform_trailing(data, call, make_engine(data, kind, staging.lengths));
  if (kind == Kind::r2c) adjust_spectrum(data);
  if (transform.centered) data = shift(data, staging.lengths, 1);
  if (transform.kind == Kind::c2r_twosided) data = at::real(data);
  return finish_output(data, staging, layout, scales_first ? 1 : transform.scale());
}

at::ScalarType engine_precision(const at::Tensor& input, const Transform& transform,
                                const OutputLayout& layout) {
  return arrange(input, transform, layout).precision;
}

std::size_t staged_passes(const at::Tensor& input, const Transform& transform,
                          const OutputLayout& layout) {
  if (input.numel() == 0) return 0;
  const Staging staging = arrange(input, transform, layout);
  const at::Tensor permuted = permuted_input(input, staging);
  const Kind kind = engine_kind(transform);
  const bool copies_input = kind == Kind::c2r || !suits_engine(permuted, staging, kind);
  const bool scales_output = transform.scale() != 1 && !scales_input(input, staging, kind);
  const bool copies_output = scales_output || staging.permutation != layout.order ||
                             transform.precision != staging.precision;
  return transform.dims.size() * (transform.centered ? 3 : 1) + (copies_input ? 1 : 0) +
         (copies_output ? 1 : 0);
}

}  // namespace keel
