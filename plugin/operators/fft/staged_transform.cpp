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

#include "plugin/compat/autograd.h"
#include "plugin/compat/tensor_internals.h"
#include "plugin/operators/common/dtypes_and_dims.h"

namespace keel {
namespace {

/// cuFFT has float16 transforms only at powers of two, and up to four billion values.
bool has_half_transform(const Staging& staging) {
  const auto is_power = [](std::uint64_t length) {
    return length > 1 && std::has_single_bit(length);
  };
  return std::ranges::all_of(staging.lengths, is_power) &&
         c10::multiply_integers(staging.padded_sizes) <= std::numeric_limits<int>::max();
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

at::ScalarType engine_input_dtype(const Staging& staging) {
  return real_or_complex(staging.precision, reads_real(staging.kind));
}

/// The engine wants its input padded, contiguous and aligned.
bool suits_engine(const at::Tensor& permuted, const Staging& staging) {
  const std::size_t alignment = 2 * c10::elementSize(staging.precision);
  return permuted.scalar_type() == engine_input_dtype(staging) &&
         permuted.sizes() == c10::IntArrayRef(staging.padded_sizes) && permuted.is_contiguous() &&
         reinterpret_cast<std::uintptr_t>(permuted.const_data_ptr()) % alignment == 0;
}

at::Tensor permuted_input(const at::Tensor& input, const Staging& staging) {
  return std::ranges::is_sorted(staging.permutation) ? input : input.permute(staging.permutation);
}

/// Whether the copy that the engine needs applies the scale too. Only a C2R has one in every
/// layout, so that the bits are the same. One that converts would round the product to the input's
/// dtype, and in float16 small bins would underflow.
bool scales_input(const at::Tensor& input, const Staging& staging) {
  return staging.kind == Kind::c2r && input.scalar_type() == engine_input_dtype(staging) &&
         staging.precision != at::kHalf;
}

at::Tensor staged_copy(const at::Tensor& permuted, const Staging& staging, double scale) {
  at::Tensor staged =
      at::empty(staging.padded_sizes, permuted.options().dtype(engine_input_dtype(staging)));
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

Staging::Staging(const at::Tensor& input, const Transform& transform, const OutputLayout& layout)
    : kind(is_onesided(transform.kind) ? transform.kind : Kind::c2c),
      permutation(layout.order),
      precision(working_dtype(input.scalar_type())) {
  const auto& dims = transform.dims;
  const auto rank = [&](std::int64_t dim) {
    if (is_onesided(kind) && dim == dims.back()) return 2;
    return static_cast<int>(std::ranges::count(dims, dim));
  };
  std::ranges::stable_sort(permutation, {}, rank);
  for (const std::int64_t dim : permutation) {
    const auto i = static_cast<std::size_t>(std::ranges::find(dims, dim) - dims.begin());
    if (i == dims.size()) {
      padded_sizes.push_back(input.size(dim));
    } else {
      lengths.push_back(transform.lengths[i].expect_int());
      padded_sizes.push_back(transform.whole_input_length(i).expect_int());
    }
  }
  if (transform.allows_half_arithmetic && transform.precision == at::kHalf &&
      has_half_transform(*this)) {
    precision = at::kHalf;
  }
}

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

at::Tensor made_hermitian(const at::Tensor& input, const DenseCall& call) {
  at::Tensor spectrum = call.preserves_input ? input.clone() : input;
  const c10::IntArrayRef lengths = call.lengths;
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
    return spectrum;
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
  return spectrum;
}

at::Tensor staged_transform(const at::Tensor& input, const Step& step, DenseEngine engine) {
  // The result may be a view of a temporary, which autograd has no need to know.
  const BelowAutograd untracked;
  const Transform& transform = step.transform;
  const Staging& staging = step.staging;
  const Kind kind = staging.kind;
  // One-sided engines go one way only. The other way is the same with the spectrum conjugated.
  const bool inverse = is_onesided(kind) ? kind == Kind::c2r : transform.inverse;
  const bool conjugated = inverse != transform.inverse;
  const auto adjust_spectrum = [&](const at::Tensor& spectrum) {
    if (conjugated) spectrum.conj_physical_();
    apply_interior_scale(spectrum, staging.lengths.back(), transform.interior_scale());
  };

  const at::Tensor permuted = permuted_input(input, staging);
  const bool scales_first = scales_input(input, staging);
  const double first_scale = scales_first ? step.scale : 1;
  const bool changes_input =
      kind == Kind::c2r && (first_scale != 1 || conjugated || transform.interior_scale() != 1);
  const bool copies = changes_input || !suits_engine(permuted, staging);
  at::Tensor data = copies ? staged_copy(permuted, staging, first_scale) : permuted;
  if (kind == Kind::c2r) adjust_spectrum(data);
  if (transform.centered) data = shift(data, staging.lengths, -1);
  data = engine(data.contiguous(), {kind, staging.lengths, inverse, kind == Kind::c2r && !copies});
  if (kind == Kind::r2c) adjust_spectrum(data);
  if (transform.centered) data = shift(data, staging.lengths, 1);
  if (transform.kind == Kind::c2r_twosided) data = at::real(data);
  return finish_output(data, staging, step.layout, scales_first ? 1 : step.scale);
}

std::size_t staged_passes(const Step& step) {
  const auto& [input, transform, layout, staging, scale] = step;
  const bool copies_input =
      staging.kind == Kind::c2r || !suits_engine(permuted_input(input, staging), staging);
  const bool scales_output = scale != 1 && !scales_input(input, staging);
  const bool copies_output = scales_output || staging.permutation != layout.order ||
                             transform.precision != staging.precision;
  return transform.dims.size() * (transform.centered ? 3 : 1) + (copies_input ? 1 : 0) +
         (copies_output ? 1 : 0);
}

}  // namespace keel
