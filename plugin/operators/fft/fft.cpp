#include "plugin/operators/fft/fft.h"

#include <ATen/ops/fft_fftshift.h>
#include <ATen/ops/fft_ifftshift.h>
#include <c10/core/WrapDimMinimal.h>

#include <algorithm>

#include "plugin/operators/common/result_dtypes.h"
#include "plugin/operators/common/symbolic_sizes.h"
#include "plugin/operators/fft/direct_call.h"
#include "plugin/operators/fft/gpu_transform.h"
#include "plugin/operators/fft/out_argument.h"
#include "plugin/state/process_state.h"

namespace keel {
namespace {

/// As a dtype that the transform reads.
at::Tensor readable(const at::Tensor& input, const Transform& transform) {
  return readable_as(input, transform.precision, !reads_real(transform.kind));
}

/// The length of a dimension that the caller gave none for.
c10::SymInt default_length(const at::Tensor& input, std::int64_t dim, bool is_onesided_input) {
  return is_onesided_input ? 2 * (input.sym_size(dim) - 1) : input.sym_size(dim);
}

at::Tensor deliver(const at::Tensor& result, at::Tensor* out) {
  if (out == nullptr) return result;
  copy_into(result, *out);
  return *out;
}

bool takes_whole(const at::Tensor& input, const Transform& transform) {
  for (std::size_t i = 0; i < transform.dims.size(); ++i) {
    if (!known_equal(input.sym_size(transform.dims[i]), transform.lengths[i])) return false;
  }
  return true;
}

/// Adds what follows from the function and the input's dtype to a transform's dims and lengths.
void complete(Transform& transform, const Fft& fft, const at::Tensor& input, Norm norm) {
  TORCH_CHECK(!reads_real(fft.kind) || !input.is_complex(), fft.name,
              " expects a real input tensor, but got ", input.scalar_type());
  const bool widens = fft.kind == Kind::c2c && !input.is_complex();
  transform.kind = widens ? Kind::r2c_twosided : fft.kind;
  transform.inverse = fft.inverse;
  transform.scaling = scaling_for(norm, fft.inverse);
  transform.precision = result_precision(input);
}

at::Tensor apply(const Fft& fft, at::Tensor input, Transform transform, const FftOptions& options) {
  ProcessState::instance().check_usable();
  if (options.out != nullptr) check_out(fft.name, input, *options.out, writes_real(fft.kind));
  if (transform.dims.empty()) {
    TORCH_CHECK(!is_onesided(fft.kind), fft.name, " must transform at least one axis");
    const at::ScalarType dtype = c10::toComplexType(transform.precision);
    return deliver(input.to(dtype, /*non_blocking=*/false, /*copy=*/true), options.out);
  }

  // The input is shifted by half its own size, before any padding or cropping.
  transform.centered = options.centered && takes_whole(input, transform);
  if (options.centered && !transform.centered) {
    const at::Tensor fitted = transform.fit(at::fft_ifftshift(input, transform.dims));
    const at::Tensor plain = transform(readable(fitted, transform));
    return deliver(at::fft_fftshift(plain, transform.dims), options.out);
  }
  input = readable(transform.fit(std::move(input)), transform);
  if (options.out != nullptr && transform_straight_into(input, transform, *options.out)) {
    return *options.out;
  }
  return deliver(call_directly_if_possible(transform, input), options.out);
}

}  // namespace

Scaling scaling_for(Norm norm, bool inverse) {
  if (!norm || *norm == "backward") return inverse ? Scaling::n : Scaling::none;
  if (*norm == "forward") return inverse ? Scaling::none : Scaling::n;
  TORCH_CHECK(*norm == "ortho", "Invalid normalization mode: \"", *norm,
              "\". Choose backward, forward or ortho.");
  return Scaling::root_n;
}

c10::DimVector chosen_dims(const at::Tensor& input, at::OptionalSymIntArrayRef shape,
                           at::OptionalIntArrayRef dims) {
  if (shape) {
    TORCH_CHECK(!dims || dims->size() == shape->size(),
                "When given, dim and shape arguments must have the same length");
  }
  if (dims) {
    c10::DimVector chosen;
    for (const std::int64_t dim : *dims) {
      chosen.push_back(c10::maybe_wrap_dim(dim, input.dim(), /*wrap_scalar=*/false));
      TORCH_CHECK(std::ranges::count(chosen, chosen.back()) == 1, "FFT dims must be unique");
    }
    return chosen;
  }
  const std::int64_t count = shape ? static_cast<std::int64_t>(shape->size()) : input.dim();
  TORCH_CHECK(count <= input.dim(), "Got shape with ", count, " values but input tensor only has ",
              input.dim(), " dimensions.");
  return dimension_range(input.dim() - count, count);
}

Transform describe(const Fft& fft, const at::Tensor& input, std::optional<c10::SymInt> n,
                   std::int64_t dim, Norm norm) {
  Transform transform;
  dim = c10::maybe_wrap_dim(dim, input.dim(), /*wrap_scalar=*/false);
  transform.dims = {dim};
  transform.lengths = {n ? std::move(*n) : default_length(input, dim, fft.kind == Kind::c2r)};
  complete(transform, fft, input, norm);
  return transform;
}

Transform describe(const Fft& fft, const at::Tensor& input, at::OptionalSymIntArrayRef shape,
                   at::OptionalIntArrayRef dims, Norm norm) {
  Transform transform;
  transform.dims = chosen_dims(input, shape, dims);
  for (std::size_t i = 0; i < transform.dims.size(); ++i) {
    const bool is_onesided_input = fft.kind == Kind::c2r && i + 1 == transform.dims.size();
    // A length of -1 stands for the input's own.
    transform.lengths.push_back(shape && !known_equal((*shape)[i], -1)
                                    ? (*shape)[i]
                                    : default_length(input, transform.dims[i], is_onesided_input));
  }
  complete(transform, fft, input, norm);
  return transform;
}

at::Tensor fft_1d(const Fft& fft, const at::Tensor& input, std::optional<c10::SymInt> n,
                  std::int64_t dim, const FftOptions& options) {
  TORCH_CHECK_TYPE(input.defined(), fft.name, " expects a tensor, but got None");
  return apply(fft, input, describe(fft, input, std::move(n), dim, options.norm), options);
}

at::Tensor fft_nd(const Fft& fft, const at::Tensor& input, at::OptionalSymIntArrayRef shape,
                  at::OptionalIntArrayRef dims, const FftOptions& options) {
  TORCH_CHECK_TYPE(input.defined(), fft.name, " expects a tensor, but got None");
  return apply(fft, input, describe(fft, input, shape, dims, options.norm), options);
}

std::int64_t kernel_passes(const Fft& fft, const at::Tensor& input, c10::IntArrayRef lengths,
                           c10::IntArrayRef dims) {
  Transform transform = describe(fft, input, c10::fromIntArrayRefSlow(lengths), dims, std::nullopt);
  if (!input.is_cuda()) return 0;
  const at::Tensor read = readable(transform.fit(input), transform);
  transform.check(read);
  return static_cast<std::int64_t>(kernel_passes_on_gpu(read, transform));
}

}  // namespace keel
