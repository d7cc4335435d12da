#include "plugin/operators/fft/roll.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>

#include "plugin/operators/common/definitions.h"
#include "plugin/operators/common/derivatives.h"
#include "plugin/operators/common/dtypes_and_dims.h"

namespace keel {
namespace {

at::Tensor allocate_roll(const at::Tensor& input, const Roll& /*roll*/) {
  return input.new_empty_symint(input.sym_sizes());
}

/// Each dimension from number `first` halves into two pieces that change places.
void copy_blocks(const at::Tensor& from, const at::Tensor& to, const Roll& roll,
                 std::size_t first) {
  if (first == roll.dims.size()) {
    to.copy_(from);
    return;
  }
  const std::int64_t dim = roll.dims[first];
  const std::int64_t shift = roll.shifts[first];
  const std::int64_t rest = from.size(dim) - shift;
  copy_blocks(from.narrow(dim, 0, rest), to.narrow(dim, shift, rest), roll, first + 1);
  copy_blocks(from.narrow(dim, rest, shift), to.narrow(dim, 0, shift), roll, first + 1);
}

at::Tensor compute_roll(const at::Tensor& input, const Roll& roll) {
  at::Tensor output = allocate_roll(input, roll);
  copy_blocks(input, output, roll, 0);
  return output;
}

template <at::Tensor (*Function)(const at::Tensor&, const Roll&)>
at::Tensor roll_kernel(const at::Tensor& input, c10::IntArrayRef dims, c10::IntArrayRef shifts) {
  const auto is_unique = [&](std::int64_t dim) {
    return dim >= 0 && std::ranges::count(dims, dim) == 1;
  };
  TORCH_CHECK(dims.size() == shifts.size() && std::ranges::all_of(dims, is_unique), kMisused);
  return Function(input, {c10::DimVector(dims), c10::DimVector(shifts)});
}

}  // namespace

Roll Roll::adjoint(const at::Tensor& input) const {
  Roll adjoint = *this;
  for (std::size_t i = 0; i < dims.size(); ++i) adjoint.shifts[i] = input.size(dims[i]) - shifts[i];
  return adjoint;
}

std::string Roll::identity() const {
  return identity_of(c10::IntArrayRef(dims), c10::IntArrayRef(shifts));
}

at::Tensor Roll::operator()(const at::Tensor& input) const {
  if (compat::is_subclass_like(input)) return input.roll(shifts, dims);
  static const auto handle = c10::Dispatcher::singleton()
                                 .findSchemaOrThrow("keel::_roll", "")
                                 .typed<decltype(roll_kernel<compute_roll>)>();
  return handle.call(input, dims, shifts);
}

void define_roll(torch::Library& library) {
  define_primitive(library, "_roll", "(Tensor self, int[] dims, int[] shifts) -> Tensor",
                   roll_kernel<compute_roll>, roll_kernel<allocate_roll>,
                   roll_kernel<with_linear_derivatives<Roll>>);
}

}  // namespace keel
