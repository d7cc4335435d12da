#include "plugin/operators/fft.h"

#include <c10/core/DefaultDtype.h>
#include <c10/core/WrapDimMinimal.h>

#include <algorithm>

#include "plugin/operators/transform.h"
#include "plugin/operators/types_and_dims.h"
#include "plugin/runtime.h"

namespace keel {
namespace {

Scaling scaling_for(Norm norm, bool inverse) {
  if (!norm || *norm == "backward") return inverse ? Scaling::n : Scaling::none;
  if (*norm == "forward") return inverse ? Scaling::none : Scaling::n;
  TORCH_CHECK(*norm == "ortho", "Invalid normalization mode: \"", *norm,
              "\". Choose backward, forward or ortho.");
  return Scaling::root_n;
}

/// The real type of the result. Integers count as the default type, and bfloat16, which has no
/// complex type, as float32.
at::ScalarType result_precision(at::ScalarType type) {
  if (c10::isIntegralType(type, /*includeBool=*/true))
    type = c10::get_default_dtype_as_scalartype();
  if (type == at::kBFloat16) return at::kFloat;
  const at::ScalarType real = c10::toRealValueType(type);
  TORCH_CHECK(real == at::kHalf || real == at::kFloat || real == at::kDouble, "Unsupported dtype ",
              type, ". Convert it to float32 first.");
  return real;
}

at::Tensor convert(const at::Tensor& tensor, at::ScalarType precision, bool real) {
  const at::ScalarType type = real_or_complex(precision, real);
  return tensor.scalar_type() == type ? tensor : tensor.to(type);
}

/// The length of a dimension that the caller gave none for.
c10::SymInt default_length(const at::Tensor& input, std::int64_t dim, bool is_half_spectrum) {
  return is_half_spectrum ? 2 * (input.sym_size(dim) - 1) : input.sym_size(dim);
}

/// `transform` has its dims and lengths.
at::Tensor apply(const Fft& fft, at::Tensor input, Transform transform, Norm norm) {
  Runtime::instance().check_usable();
  TORCH_CHECK(!reads_real(fft.kind) || !input.is_complex(), fft.name,
              " expects a real input tensor, but got ", input.scalar_type());
  const at::ScalarType precision = result_precision(input.scalar_type());
  const bool widens = fft.kind == Kind::complex_to_complex && !input.is_complex();
  transform.kind = widens ? Kind::real_to_complex : fft.kind;
  transform.inverse = fft.inverse;
  transform.scaling = scaling_for(norm, fft.inverse);
  if (transform.dims.empty()) {
    TORCH_CHECK(!is_one_sided(fft.kind), fft.name, " must transform at least one axis");
    return input.to(c10::toComplexType(precision), /*non_blocking=*/false, /*copy=*/true);
  }

  for (std::size_t i = 0; i < transform.dims.size(); ++i) {
    const c10::SymInt& length = transform.lengths[i];
    TORCH_SYM_CHECK(length.sym_ge(1), "Invalid number of data points (", length, ") specified");
    const c10::SymInt most = transform.whole_input_length(i);
    if (input.sym_size(transform.dims[i]) > most) {
      input = input.narrow_symint(transform.dims[i], 0, most);
    }
    transform.output_lengths.push_back(transform.whole_output_length(i));
  }
  // Sums overflow 16 bits long before they are scaled, so those types are computed in float32.
  const at::ScalarType working = precision == at::kHalf ? at::kFloat : precision;
  const at::Tensor output = transform(convert(input, working, reads_real(transform.kind)));
  return convert(output, precision, writes_real(transform.kind));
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

}  // namespace

at::Tensor fft_1d(const Fft& fft, const at::Tensor& input, std::optional<c10::SymInt> n,
                  std::int64_t dim, Norm norm) {
  TORCH_CHECK_TYPE(input.defined(), fft.name, " expects a tensor, but got None");
  Transform transform;
  dim = c10::maybe_wrap_dim(dim, input.dim(), /*wrap_scalar=*/false);
  transform.dims = {dim};
  transform.lengths = {n ? std::move(*n)
                         : default_length(input, dim, fft.kind == Kind::half_to_real)};
  return apply(fft, input, std::move(transform), norm);
}

at::Tensor fft_nd(const Fft& fft, const at::Tensor& input, at::OptionalSymIntArrayRef shape,
                  at::OptionalIntArrayRef dims, Norm norm) {
  TORCH_CHECK_TYPE(input.defined(), fft.name, " expects a tensor, but got None");
  Transform transform;
  transform.dims = chosen_dims(input, shape, dims);
  for (std::size_t i = 0; i < transform.dims.size(); ++i) {
    const bool is_half_spectrum = fft.kind == Kind::half_to_real && i + 1 == transform.dims.size();
    transform.lengths.push_back(shape && (*shape)[i] != -1
                                    ? (*shape)[i]
                                    : default_length(input, transform.dims[i], is_half_spectrum));
  }
  return apply(fft, input, std::move(transform), norm);
}

}  // namespace keel
