#include "plugin/operators/fft/transform.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <cmath>

#include "plugin/operators/common/dtypes_and_dims.h"
#include "plugin/operators/common/symbolic_sizes.h"

namespace keel {

c10::SymInt Transform::whole_output_length(std::size_t i) const {
  return kind == Kind::r2c && i + 1 == dims.size() ? lengths[i] / 2 + 1 : lengths[i];
}

c10::SymInt Transform::whole_input_length(std::size_t i) const {
  return kind == Kind::c2r && i + 1 == dims.size() ? lengths[i] / 2 + 1 : lengths[i];
}

at::Tensor Transform::fit(at::Tensor input) {
  for (std::size_t i = 0; i < dims.size(); ++i) {
    TORCH_SYM_CHECK(lengths[i].sym_ge(1), "Invalid number of data points (", lengths[i],
                    ") specified");
    input = cropped_to(input, dims[i], whole_input_length(i));
    output_lengths.push_back(whole_output_length(i));
  }
  return input;
}

double Transform::scale() const {
  if (scaling == Scaling::none) return 1;
  double n = 1;
  for (const c10::SymInt& length : lengths) n *= static_cast<double>(length.expect_int());
  return 1 / (scaling == Scaling::n ? n : std::sqrt(n));
}

double Transform::interior_scale() const {
  if (!swapped_weights || !is_onesided(kind)) return 1;
  return kind == Kind::r2c ? 2 : 0.5;
}

void Transform::check(const at::Tensor& input) const {
  const at::ScalarType given = c10::toRealValueType(input.scalar_type());
  TORCH_CHECK(is_precision(given) && is_precision(precision), kMisused);
  TORCH_CHECK(working_dtype(given) == working_dtype(precision), kMisused);
  TORCH_CHECK(precision != at::kBFloat16 || writes_real(kind), kMisused);
  TORCH_CHECK(scaling >= Scaling::none && scaling <= Scaling::n, kMisused);
  TORCH_CHECK(!centered || !is_onesided(kind), kMisused);
  TORCH_CHECK(kind >= Kind::c2c && kind <= Kind::c2r, kMisused);
  TORCH_CHECK(input.is_complex() != reads_real(kind), kMisused);
  TORCH_CHECK(
      !dims.empty() && lengths.size() == dims.size() && output_lengths.size() == dims.size(),
      kMisused);
  TORCH_CHECK(order.empty() || std::ranges::is_permutation(order, dimension_range(0, input.dim())),
              kMisused);
  for (std::size_t i = 0; i < dims.size(); ++i) {
    TORCH_CHECK(dims[i] >= 0 && dims[i] < input.dim() && std::ranges::count(dims, dims[i]) == 1,
                kMisused);
    TORCH_SYM_CHECK(lengths[i].sym_ge(1), kMisused);
    TORCH_SYM_CHECK(input.sym_size(dims[i]).sym_le(whole_input_length(i)), kMisused);
    TORCH_SYM_CHECK(output_lengths[i].sym_le(whole_output_length(i)), kMisused);
    if (centered) {
      TORCH_SYM_CHECK(input.sym_size(dims[i]).sym_eq(lengths[i]), kMisused);
      TORCH_SYM_CHECK(output_lengths[i].sym_eq(lengths[i]), kMisused);
    }
  }
}

Transform Transform::adjoint(const at::Tensor& input) const {
  Transform adjoint = *this;
  for (std::size_t i = 0; i < dims.size(); ++i) adjoint.output_lengths[i] = input.sym_size(dims[i]);
  adjoint.kind = transposed(kind);
  adjoint.inverse = !inverse;
  adjoint.swapped_weights = !swapped_weights;
  adjoint.precision = c10::toRealValueType(input.scalar_type());
  adjoint.order = dimension_range(0, order.size());
  return adjoint;
}

std::string Transform::identity() const {
  return identity_of(c10::IntArrayRef(dims), c10::SymIntArrayRef(lengths),
                     c10::SymIntArrayRef(output_lengths), kind, inverse, scaling, swapped_weights,
                     centered, precision, c10::IntArrayRef(order));
}

at::Tensor Transform::operator()(const at::Tensor& input) const {
  static const auto handle =
      c10::Dispatcher::singleton()
          .findSchemaOrThrow("keel::_transform", "")
          .typed<at::Tensor(const at::Tensor&, c10::IntArrayRef, c10::SymIntArrayRef,
                            c10::SymIntArrayRef, std::int64_t, bool, std::int64_t, bool, bool,
                            at::ScalarType, c10::IntArrayRef)>();
  return handle.call(input, dims, lengths, output_lengths, static_cast<std::int64_t>(kind), inverse,
                     static_cast<std::int64_t>(scaling), swapped_weights, centered, precision,
                     order);
}

}  // namespace keel
