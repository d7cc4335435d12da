// SciPy's sine transforms, with torch.fft's names for the arguments.
#include "plugin/operators/dst/dst.h"

#include <ATen/ops/view_as_complex.h>
#include <ATen/ops/view_as_real.h>

#include "plugin/operators/common/definitions.h"
#include "plugin/operators/common/result_dtypes.h"
#include "plugin/operators/common/symbolic_sizes.h"
#include "plugin/operators/dst/sine_transform.h"
#include "plugin/operators/fft/fft.h"
#include "plugin/state/process_state.h"

namespace keel {
namespace {

template <bool Inverse>
at::Tensor dst(const at::Tensor& input, std::int64_t type, std::optional<c10::SymInt> n,
               std::int64_t dim, Norm norm) {
  ProcessState::instance().check_usable();
  TORCH_CHECK_TYPE(input.defined(), "A DST expects a tensor, but got None");
  TORCH_CHECK(type == 2 || type == 3, "type=", type,
              " is not a type of DST that Keel has. Choose 2 or 3.");
  dim = c10::maybe_wrap_dim(dim, input.dim(), /*wrap_scalar=*/false);
  const c10::SymInt length = n ? std::move(*n) : input.sym_size(dim);
  TORCH_SYM_CHECK(length.sym_ge(1), "Invalid number of data points (", length, ") specified");

  SineTransform transform{CosineTransform::as_in_scipy(Inverse ? transposed_type(type) : type,
                                                       scaling_for(norm, Inverse))};
  transform.dct.dim = dim;
  transform.dct.length = transform.dct.output_length = length;
  transform.dct.precision = result_precision(input);
  const at::Tensor values = cropped_to(input, dim, length);
  if (!input.is_complex()) {
    return transform(readable_as(values, transform.dct.precision, /*complex=*/false));
  }
  return at::view_as_complex(transform(at::view_as_real(values.resolve_conj())));
}

}  // namespace

void define_dst_operators(torch::Library& library) {
  define_sine(library);
  const std::string signature =
      "(Tensor self, int type=2, SymInt? n=None, int dim=-1, str? norm=None) -> Tensor";
  define_composite(library, "dst", signature, &dst<false>);
  define_composite(library, "idst", signature, &dst<true>);
}

}  // namespace keel
