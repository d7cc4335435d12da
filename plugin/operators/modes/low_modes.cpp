// The dimensions go one at a time, the real one next to the real values. Each pass then has only
// the lines of the modes that are kept.
#include "plugin/operators/modes/low_modes.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/constant_pad_nd.h>

#include "ops/modes/planner.h"
#include "plugin/operators/common/definitions.h"
#include "plugin/operators/common/derivatives.h"
#include "plugin/operators/common/dtypes_and_dims.h"
#include "plugin/operators/common/run_program.h"

namespace keel {
namespace {

std::int64_t batch_rank(const at::Tensor& input, const LowModes& call) {
  return input.dim() - std::ssize(call.grid);
}

at::Tensor allocate_modes(const at::Tensor& input, const LowModes& call) {
  c10::SymDimVector sizes(input.sym_sizes().slice(0, batch_rank(input, call)));
  sizes.append(call.inverse ? call.grid : call.modes);
  return input.new_empty_symint(
      sizes, input.options().dtype(real_or_complex(call.precision, call.inverse)));
}

/// The transform along the grid's dimensions from `first` to before `end`, with no modes dropped.
Transform transform_along(std::int64_t first, std::int64_t end, const at::Tensor& input,
                          const LowModes& call) {
  const bool is_real = end == std::ssize(call.grid);
  const Kind real_kind = call.inverse ? Kind::c2r : Kind::r2c;
  const std::int64_t batch = batch_rank(input, call);
  return {.dims = dimension_range(batch + first, end - first),
          .lengths = {call.grid.begin() + first, call.grid.begin() + end},
          .output_lengths = {call.grid.begin() + first, call.grid.begin() + end},
          .kind = is_real ? real_kind : Kind::c2c,
          .inverse = call.inverse,
          .scaling = call.scaling,
          .swapped_weights = call.swapped_weights,
          .precision = is_real ? call.precision : working_dtype(call.precision)};
}

/// The pass along the grid's dimension `i`, by a plain transform.
at::Tensor unfused_pass(const at::Tensor& input, std::int64_t i, const LowModes& call) {
  Transform pass = transform_along(i, i + 1, input, call);
  const std::int64_t dim = pass.dims[0];
  const std::int64_t modes = call.modes[i].expect_int();
  if (pass.kind == Kind::r2c) pass.output_lengths = {modes};
  if (pass.kind != Kind::c2c) return pass(input);
  if (!pass.inverse) return pass(input).roll(modes / 2, dim).narrow(dim, 0, modes);
  c10::DimVector padding(2 * (input.dim() - dim), 0);
  padding.back() = call.grid[i].expect_int() - modes;
  return pass(at::constant_pad_nd(input, padding).roll(-(modes / 2), dim));
}

at::Tensor compute_modes(const at::Tensor& input, const LowModes& call) {
  const at::Tensor output = allocate_modes(input, call);
  const std::int64_t axes = std::ssize(call.grid);
  const auto plan = [&](const KernelSite& site) {
    ModesProblem problem{precision_of(input.scalar_type()), precision_of(call.precision),
                         transform_along(0, axes, input, call).fft_scaling()};
    problem.dimensions.reserve(input.dim());
    for (std::int64_t dim = 0; dim < input.dim(); ++dim) {
      const std::int64_t axis = dim - batch_rank(input, call);
      problem.dimensions.push_back({axis < 0 ? 0 : call.grid[axis].expect_int(), input.size(dim),
                                    output.size(dim), input.stride(dim), output.stride(dim)});
    }
    return plan_modes(problem, site.gpu);
  };
  return run_fused_or_unfused(input, output, plan, [&] {
    at::Tensor values = input;
    for (std::int64_t i = 0; i < axes; ++i) {
      values = unfused_pass(values, call.inverse ? i : axes - 1 - i, call);
    }
    return values;
  });
}

/// Throws unless the call can be applied to `input`, which the kernel relies on.
void check(const at::Tensor& input, const LowModes& call) {
  const at::ScalarType real = call.inverse ? call.precision : input.scalar_type();
  const at::ScalarType complex =
      call.inverse ? input.scalar_type() : c10::toComplexType(call.precision);
  TORCH_CHECK(is_precision(real) && complex == c10::toComplexType(working_dtype(real)), kMisused);
  TORCH_CHECK(!call.grid.empty() && call.modes.size() == call.grid.size(), kMisused);
  TORCH_CHECK(batch_rank(input, call) >= 0, kMisused);
  for (std::size_t i = 0; i < call.grid.size(); ++i) {
    const c10::SymInt& length = call.grid[i];
    const c10::SymInt bins = i + 1 == call.grid.size() ? length / 2 + 1 : length;
    TORCH_SYM_CHECK(call.modes[i].sym_ge(1), kMisused);
    TORCH_SYM_CHECK(call.modes[i].sym_le(bins), kMisused);
    const c10::SymInt& size = input.sym_sizes().slice(batch_rank(input, call))[i];
    TORCH_SYM_CHECK(size.sym_eq(call.inverse ? call.modes[i] : length), kMisused);
  }
}

/// Gives `Function` the signature of the schema.
template <at::Tensor (*Function)(const at::Tensor&, const LowModes&)>
at::Tensor modes_kernel(const at::Tensor& input, c10::SymIntArrayRef grid,
                        c10::SymIntArrayRef modes, bool inverse, std::int64_t scaling,
                        bool swapped_weights, at::ScalarType precision) {
  const LowModes call{c10::SymDimVector(grid),       c10::SymDimVector(modes), inverse,
                      static_cast<Scaling>(scaling), swapped_weights,          precision};
  check(input, call);
  return Function(input, call);
}

}  // namespace

LowModes LowModes::adjoint(const at::Tensor& input) const {
  return {
      grid, modes, !inverse, scaling, !swapped_weights, c10::toRealValueType(input.scalar_type())};
}

std::string LowModes::identity() const {
  return identity_of(c10::SymIntArrayRef(grid), c10::SymIntArrayRef(modes), inverse, scaling,
                     swapped_weights, precision);
}

at::Tensor LowModes::operator()(const at::Tensor& input) const {
  static const auto handle = c10::Dispatcher::singleton()
                                 .findSchemaOrThrow("keel::_low_modes", "")
                                 .typed<decltype(modes_kernel<compute_modes>)>();
  return handle.call(input, grid, modes, inverse, static_cast<std::int64_t>(scaling),
                     swapped_weights, precision);
}

void define_low_modes(torch::Library& library) {
  define_primitive(library, "_low_modes",
                   "(Tensor self, SymInt[] grid, SymInt[] modes, bool inverse, int scaling, "
                   "bool swapped_weights, ScalarType precision) -> Tensor",
                   modes_kernel<compute_modes>, modes_kernel<allocate_modes>,
                   modes_kernel<with_linear_derivatives<LowModes>>);
}

}  // namespace keel
