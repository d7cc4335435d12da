#include "plugin/operators/common/result_dtypes.h"

#include <ATen/autocast_mode.h>
#include <c10/core/DefaultDtype.h>

namespace keel {
namespace {

bool is_integral(const at::Tensor& tensor) {
  return c10::isIntegralType(tensor.scalar_type(), /*includeBool=*/true);
}

}  // namespace

at::ScalarType stored_precision(const at::Tensor& input) {
  const at::ScalarType real = is_integral(input) ? c10::get_default_dtype_as_scalartype()
                                                 : c10::toRealValueType(input.scalar_type());
  TORCH_CHECK(is_precision(real), "Unsupported dtype ", input.scalar_type(),
              ". Convert it to float32 first.");
  return real;
}

at::ScalarType result_precision(const at::Tensor& input) {
  const at::ScalarType real = stored_precision(input);
  const bool stays_half =
      real == at::kHalf &&
      (input.is_meta() || !at::autocast::is_autocast_enabled(input.device().type()));
  return stays_half ? real : working_dtype(real);
}

at::Tensor readable_as(const at::Tensor& input, at::ScalarType precision, bool complex) {
  const at::ScalarType working = working_dtype(precision);
  const bool fits = !is_integral(input) && !is_complex_bfloat16(input) &&
                    input.is_complex() == complex &&
                    working_dtype(stored_precision(input)) == working;
  return fits ? input : input.to(real_or_complex(working, !complex));
}

}  // namespace keel
