#include "plugin/operators/signal/cosine_transform.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/polar.h>
#include <ATen/ops/real.h>

#include <cmath>
#include <numbers>

#include "ops/passes/cosine.h"
#include "ops/planner.h"
#include "plugin/operators/definitions.h"
#include "plugin/operators/derivatives.h"
#include "plugin/operators/kernel_site.h"
#include "plugin/operators/output_layout.h"
#include "plugin/operators/types_and_dims.h"

namespace keel {
namespace {

at::Tensor allocate_cosines(const at::Tensor& input, const CosineTransform& call) {
  return OutputLayout(input, {.dims = {call.dim},
                              .lengths = {call.length},
                              .output_lengths = {call.output_length},
                              .kind = Kind::complex_to_real,
                              .precision = call.precision})
      .allocate();
}

Cosine matrix_of(const CosineTransform& call) {
  Cosine cosine{static_cast<int>(call.type), call.length.expect_int(), 1, call.input_edge,
                call.output_edge};
  const double period = 2 * static_cast<double>(cosine.half_period());
  if (call.scaling != Scaling::none)
    cosine.scale = 1 / (call.scaling == Scaling::n ? period : std::sqrt(period));
  return cosine;
}

/// False if the kernels leave it to the stages.
bool run_kernel(const at::Tensor& input, std::int64_t dim, const Cosine& cosine,
                const at::Tensor& output) {
  const KernelSite site = KernelSite::of(input);
  if (site.obstacle != nullptr) return false;
  Problem problem;
  problem.input = precision_of(input.scalar_type());
  problem.output = precision_of(output.scalar_type());
  for (std::int64_t i = 0; i < input.dim(); ++i) {
    problem.dimensions.push_back(
        {0, input.size(i), output.size(i), input.stride(i), output.stride(i)});
  }
  std::swap(problem.dimensions[dim], problem.dimensions.back());
  cosine.pose(problem);
  const Choice choice = choose_engine(problem, site.gpu, site.forced);
  if (choice.schedule) run_fused(*choice.schedule, cosine.launch(), input, output, choice.reason);
  return choice.schedule.has_value();
}

/// `tensor` times gain * exp(-i pi rate (j + offset) / half period) along `dim`, with the edges'
/// factor.
at::Tensor turned(const at::Tensor& tensor, std::int64_t dim, const Cosine& cosine, double rate,
                  double offset, double gain, double edge) {
  const at::Tensor places = at::arange(tensor.size(dim), tensor.options().dtype(at::kDouble));
  at::Tensor factors = places.new_full(places.sizes(), gain);
  factors.slice(0, 0, cosine.length, cosine.type == 1 ? cosine.length - 1 : cosine.length)
      .mul_(edge);
  if (rate != 0) {
    const double step = -std::numbers::pi * rate / static_cast<double>(cosine.half_period());
    factors = at::polar(factors, places.add(offset).mul(step));
  }
  c10::DimVector shape(tensor.dim(), 1);
  shape[dim] = tensor.size(dim);
  return tensor.mul(
      factors.to(real_or_complex(working_type(tensor.scalar_type()), rate == 0)).view(shape));
}

/// The angles are pi (j + a)(k + b) / half period, where a and b are 0 or a half. So each type is
/// the real part of a Fourier transform over a whole period, between two turns.
at::Tensor staged_cosines(const at::Tensor& input, const CosineTransform& call,
                          const Cosine& cosine) {
  const double a = cosine.type % 2 == 0 ? 0.5 : 0;
  const double b = cosine.type > 2 ? 0.5 : 0;
  const Transform fourier{.dims = {call.dim},
                          .lengths = {2 * cosine.half_period()},
                          .output_lengths = {call.output_length},
                          .kind = b == 0 ? Kind::real_to_half : Kind::complex_to_complex,
                          .precision = working_type(call.precision)};
  const at::Tensor bins = fourier(turned(input, call.dim, cosine, b, 0, 1, cosine.input_edge));
  return at::real(turned(bins, call.dim, cosine, a, b, 2 * cosine.scale, cosine.output_edge));
}

at::Tensor compute_cosines(const at::Tensor& input, const CosineTransform& call) {
  at::Tensor output = allocate_cosines(input, call);
  if (input.numel() == 0 || output.numel() == 0) return output.zero_();
  const Cosine cosine = matrix_of(call);
  if (!run_kernel(input, call.dim, cosine, output))
    output.copy_(staged_cosines(input, call, cosine));
  return output;
}

/// Gives `Kernel` the signature of the schema, and checks what the kernels rely on.
template <at::Tensor (*Kernel)(const at::Tensor&, const CosineTransform&)>
at::Tensor cosine_kernel(const at::Tensor& input, std::int64_t dim, std::int64_t type,
                         c10::SymInt length, c10::SymInt output_length, std::int64_t scaling,
                         double input_edge, double output_edge, at::ScalarType precision) {
  TORCH_CHECK(is_precision(input.scalar_type()) && is_precision(precision) &&
                  working_type(input.scalar_type()) == working_type(precision),
              kMisused);
  TORCH_CHECK(dim >= 0 && dim < input.dim() && type >= 1 && type <= 4, kMisused);
  TORCH_SYM_CHECK(length.sym_ge(type == 1 ? 2 : 1), kMisused);
  TORCH_SYM_CHECK(input.sym_size(dim).sym_le(length), kMisused);
  TORCH_SYM_CHECK(output_length.sym_le(length), kMisused);
  return Kernel(input, {dim, type, std::move(length), std::move(output_length),
                        static_cast<Scaling>(scaling), input_edge, output_edge, precision});
}

}  // namespace

CosineTransform CosineTransform::adjoint(const at::Tensor& input) const {
  return {dim,     transposed_type(type), length,     input.sym_size(dim),
          scaling, output_edge,           input_edge, input.scalar_type()};
}

std::string CosineTransform::identity() const {
  return identity_of(dim, type, length, output_length, scaling, input_edge, output_edge, precision);
}

at::Tensor CosineTransform::operator()(const at::Tensor& input) const {
  static const auto handle = c10::Dispatcher::singleton()
                                 .findSchemaOrThrow("keel::_cosine", "")
                                 .typed<decltype(cosine_kernel<compute_cosines>)>();
  return handle.call(input, dim, type, length, output_length, static_cast<std::int64_t>(scaling),
                     input_edge, output_edge, precision);
}

void define_cosine(torch::Library& library) {
  define_primitive(
      library, "_cosine",
      "(Tensor self, int dim, int type, SymInt length, SymInt output_length, int scaling, "
      "float input_edge, float output_edge, ScalarType precision) -> Tensor",
      cosine_kernel<compute_cosines>, cosine_kernel<allocate_cosines>,
      cosine_kernel<with_linear_derivatives<CosineTransform>>);
}

}  // namespace keel
