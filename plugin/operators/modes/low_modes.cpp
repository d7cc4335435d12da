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
  return input.dim() - (call.inverse ? 1 : std::ssize(call.grid));
}

at::Tensor allocate_modes(const at::Tensor& input, const LowModes& call) {
  c10::SymDimVector sizes(input.sym_sizes().slice(call.inverse ? 1 : 0, batch_rank(input, call)));
  if (call.inverse) {
    sizes.append(call.grid);
  } else {
    sizes.insert(sizes.begin(), c10::multiply_integers(call.modes));
  }
  return input.new_empty_symint(
      sizes, input.options().dtype(real_or_complex(call.precision, call.inverse)));
}

/// Views (modes, *batch) as (*batch, *modes).
at::Tensor unflattened(const at::Tensor& flat, const LowModes& call) {
  return flat.movedim(0, -1).unflatten_symint(-1, call.modes);
}

/// The pass along the grid's dimension `i`, apart from where its modes lie.
Transform pass_along(std::int64_t i, const at::Tensor& values, const LowModes& call) {
  const bool is_real = i + 1 == std::ssize(call.grid);
  const Kind real_kind = call.inverse ? Kind::c2r : Kind::r2c;
  return {.dims = {values.dim() - std::ssize(call.grid) + i},
          .lengths = {call.grid[i]},
          .output_lengths = {call.inverse ? call.grid[i] : call.modes[i]},
          .kind = is_real ? real_kind : Kind::c2c,
          .inverse = call.inverse,
          .scaling = call.scaling,
          .swapped_weights = call.swapped_weights,
          .precision = is_real ? call.precision : working_dtype(call.precision),
          .order = dimension_range(0, values.dim())};
}

/// For the CPU, and for lines that no block holds.
at::Tensor unfused_pass(const at::Tensor& input, Transform pass) {
  const std::int64_t dim = pass.dims[0];
  const std::int64_t length = pass.lengths[0].expect_int();
  const std::int64_t modes = pass.inverse ? input.size(dim) : pass.output_lengths[0].expect_int();
  pass.output_lengths = pass.lengths;
  if (!pass.inverse) return pass(input).roll(modes / 2, dim).narrow(dim, 0, modes);
  c10::DimVector padding(2 * (input.dim() - dim), 0);
  padding.back() = length - modes;
  return pass(at::constant_pad_nd(input, padding).roll(-(modes / 2), dim));
}

/// Writes to `output`, or to a new tensor if that is undefined.
at::Tensor complex_pass(const at::Tensor& input, const Transform& pass, at::Tensor output = {}) {
  const std::int64_t dim = pass.dims[0];
  if (!output.defined()) {
    c10::DimVector sizes(input.sizes());
    sizes[dim] = pass.output_lengths[0].expect_int();
    output = input.new_empty(sizes);
  }
  const auto plan = [&](const KernelSite& site) {
    ModesProblem problem{precision_of(pass.precision), pass.fft_scaling()};
    for (std::int64_t i = 0; i < input.dim(); ++i) {
      problem.dimensions.push_back({i == dim ? pass.lengths[0].expect_int() : 0, input.size(i),
                                    output.size(i), input.stride(i), output.stride(i)});
    }
    std::swap(problem.dimensions[dim], problem.dimensions.back());
    return plan_modes(std::move(problem), site.gpu, site.forced);
  };
  return run_fused_or_unfused(input, output, plan, [&] { return unfused_pass(input, pass); });
}

at::Tensor to_modes(const at::Tensor& input, const LowModes& call) {
  const std::int64_t last = std::ssize(call.grid) - 1;
  Transform real_pass = pass_along(last, input, call);
  if (last == 0) {
    std::rotate(real_pass.order.begin(), real_pass.order.end() - 1, real_pass.order.end());
    return real_pass(input).movedim(-1, 0);
  }
  at::Tensor values = real_pass(input);
  for (std::int64_t i = last - 1; i > 0; --i) {
    values = complex_pass(values, pass_along(i, values, call));
  }
  at::Tensor output = allocate_modes(input, call);
  complex_pass(values, pass_along(0, values, call), unflattened(output, call));
  return output;
}

at::Tensor from_modes(const at::Tensor& input, const LowModes& call) {
  const std::int64_t last = std::ssize(call.grid) - 1;
  at::Tensor values = unflattened(input, call);
  for (std::int64_t i = 0; i < last; ++i) {
    values = complex_pass(values, pass_along(i, values, call));
  }
  return pass_along(last, values, call)(values);
}

at::Tensor compute_modes(const at::Tensor& input, const LowModes& call) {
  return call.inverse ? from_modes(input, call) : to_modes(input, call);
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
    if (call.inverse) continue;
    TORCH_SYM_CHECK(input.sym_sizes().slice(batch_rank(input, call))[i].sym_eq(length), kMisused);
  }
  if (call.inverse) {
    TORCH_SYM_CHECK(input.sym_size(0).sym_eq(c10::multiply_integers(call.modes)), kMisused);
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
