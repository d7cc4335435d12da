#include "plugin/operators/dst/sine_transform.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include "ops/dst/planner.h"
#include "plugin/operators/common/definitions.h"
#include "plugin/operators/common/derivatives.h"
#include "plugin/operators/common/dtypes_and_dims.h"
#include "plugin/operators/common/run_program.h"

namespace keel {
namespace {

/// For the CPU, and for lines that no block holds. It pads and crops outside the reversal.
at::Tensor unfused_sines(const at::Tensor& input, const SineTransform& call) {
  CosineTransform dct = call.dct;
  dct.output_length = dct.length;
  const auto negate_odd = [&](const at::Tensor& values) {
    values.slice(dct.dim, 1, std::nullopt, 2).neg_();
    return values;
  };
  c10::DimVector sizes(input.sizes());
  sizes[dct.dim] = dct.length.expect_int();
  const at::Tensor padded = input.new_zeros(sizes);
  padded.narrow(dct.dim, 0, input.size(dct.dim)).copy_(input);
  const at::Tensor whole =
      dct.type == 2 ? dct(negate_odd(padded)).flip(dct.dim) : negate_odd(dct(padded.flip(dct.dim)));
  return whole.narrow(dct.dim, 0, call.dct.output_length.expect_int());
}

at::Tensor allocate_sines(const at::Tensor& input, const SineTransform& call) {
  return call.dct.allocate(input);
}

at::Tensor compute_sines(const at::Tensor& input, const SineTransform& call) {
  const at::Tensor output = allocate_sines(input, call);
  const auto plan = [&](const KernelSite& site) {
    return plan_dst(call.dct.problem(input, output), site.gpu);
  };
  return run_fused_or_unfused(input, output, plan, [&] { return unfused_sines(input, call); });
}

/// Gives `Function` the signature of the schema, and checks what the kernel relies on.
template <at::Tensor (*Function)(const at::Tensor&, const SineTransform&)>
at::Tensor sine_kernel(const at::Tensor& input, std::int64_t dim, std::int64_t type,
                       c10::SymInt length, c10::SymInt output_length, std::int64_t scaling,
                       double input_edge, double output_edge, at::ScalarType precision) {
  const SineTransform call{{dim, type, std::move(length), std::move(output_length),
                            static_cast<Scaling>(scaling), input_edge, output_edge, precision}};
  TORCH_CHECK(type == 2 || type == 3, kMisused);
  call.dct.check(input);
  return Function(input, call);
}

}  // namespace

at::Tensor SineTransform::operator()(const at::Tensor& input) const {
  static const auto handle = c10::Dispatcher::singleton()
                                 .findSchemaOrThrow("keel::_sine", "")
                                 .typed<decltype(sine_kernel<compute_sines>)>();
  return handle.call(input, dct.dim, dct.type, dct.length, dct.output_length,
                     static_cast<std::int64_t>(dct.scaling), dct.input_edge, dct.output_edge,
                     dct.precision);
}

void define_sine(torch::Library& library) {
  define_primitive(
      library, "_sine",
      "(Tensor self, int dim, int type, SymInt length, SymInt output_length, int scaling, "
      "float input_edge, float output_edge, ScalarType precision) -> Tensor",
      sine_kernel<compute_sines>, sine_kernel<allocate_sines>,
      sine_kernel<with_linear_derivatives<SineTransform>>);
}

}  // namespace keel
