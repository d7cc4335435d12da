// SciPy's cosine transforms, with torch.fft's names for the arguments.
#include "plugin/operators/dct/dct.h"

#include <ATen/ops/view_as_complex.h>
#include <ATen/ops/view_as_real.h>

#include "plugin/operators/common/definitions.h"
#include "plugin/operators/common/result_dtypes.h"
#include "plugin/operators/common/symbolic_sizes.h"
#include "plugin/operators/dct/cosine_transform.h"
#include "plugin/operators/fft/fft.h"
#include "plugin/state/process_state.h"

namespace keel {
namespace {

/// `lengths` has one for each of `dims`.
at::Tensor along_each(at::Tensor values, CosineTransform transform, c10::IntArrayRef dims,
                      c10::SymIntArrayRef lengths, at::ScalarType precision) {
  for (std::size_t i = 0; i < dims.size(); ++i) {
    const c10::SymInt& length = lengths[i];
    TORCH_SYM_CHECK(length.sym_ge(1), "Invalid number of data points (", length, ") specified");
    if (transform.type == 1)
      TORCH_SYM_CHECK(length.sym_ge(2), "A DCT of type 1 needs at least 2 points.");
    values = cropped_to(values, dims[i], length);
    transform.dim = dims[i];
    transform.length = transform.output_length = length;
    transform.precision = i + 1 == dims.size() ? precision : working_dtype(precision);
    values = transform(values);
  }
  return dims.empty() ? values.to(precision, /*non_blocking=*/false, /*copy=*/true) : values;
}

at::Tensor cosines(bool inverse, const at::Tensor& input, std::int64_t type, c10::IntArrayRef dims,
                   c10::SymIntArrayRef lengths, Norm norm) {
  ProcessState::instance().check_usable();
  TORCH_CHECK(type >= 1 && type <= 4, "type=", type, " is not a type of DCT. Choose 1, 2, 3 or 4.");
  const CosineTransform transform = CosineTransform::as_in_scipy(
      inverse ? transposed_type(type) : type, scaling_for(norm, inverse));
  const at::ScalarType precision = result_precision(input);
  if (!input.is_complex()) {
    return along_each(readable_as(input, precision, /*complex=*/false), transform, dims, lengths,
                      precision);
  }
  const at::Tensor parts =
      along_each(at::view_as_real(input.resolve_conj()), transform, dims, lengths, precision);
  return at::view_as_complex(parts);
}

template <bool Inverse>
at::Tensor dct(const at::Tensor& input, std::int64_t type, std::optional<c10::SymInt> n,
               std::int64_t dim, Norm norm) {
  TORCH_CHECK_TYPE(input.defined(), "A DCT expects a tensor, but got None");
  dim = c10::maybe_wrap_dim(dim, input.dim(), /*wrap_scalar=*/false);
  return cosines(Inverse, input, type, {dim}, {n ? std::move(*n) : input.sym_size(dim)}, norm);
}

template <bool Inverse>
at::Tensor dctn(const at::Tensor& input, std::int64_t type, at::OptionalSymIntArrayRef shape,
                at::OptionalIntArrayRef dims, Norm norm) {
  TORCH_CHECK_TYPE(input.defined(), "A DCT expects a tensor, but got None");
  const c10::DimVector chosen = chosen_dims(input, shape, dims);
  c10::SymDimVector lengths;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    lengths.push_back(shape && !known_equal((*shape)[i], -1) ? (*shape)[i]
                                                             : input.sym_size(chosen[i]));
  }
  return cosines(Inverse, input, type, chosen, lengths, norm);
}

}  // namespace

void define_dct_operators(torch::Library& library) {
  define_cosine(library);
  const std::string one =
      "(Tensor self, int type=2, SymInt? n=None, int dim=-1, str? norm=None) -> Tensor";
  const std::string several =
      "(Tensor self, int type=2, SymInt[1]? s=None, int[1]? dim=None, str? norm=None) -> Tensor";
  define_composite(library, "dct", one, &dct<false>);
  define_composite(library, "idct", one, &dct<true>);
  define_composite(library, "dctn", several, &dctn<false>);
  define_composite(library, "idctn", several, &dctn<true>);
}

}  // namespace keel
