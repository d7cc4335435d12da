#include "plugin/operators/dct/cosine_transform.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/polar.h>
#include <ATen/ops/real.h>

#include <cmath>
#include <numbers>

#include "plugin/operators/common/definitions.h"
#include "plugin/operators/common/derivatives.h"
#include "plugin/operators/common/dtypes_and_dims.h"
#include "plugin/operators/common/run_program.h"
#include "plugin/operators/fft/output_layout.h"

namespace keel {
namespace {

at::Tensor allocate_cosines(const at::Tensor& input, const CosineTransform& call) {
  return call.allocate(input);
}

/// `tensor` times scale * exp(-i pi rate (j + offset) / half period) along `dim`, with the edges'
/// factor.
at::Tensor phase_shifted(const at::Tensor& tensor, std::int64_t dim, const DctMatrix& matrix,
                         double rate, double offset, double scale, double edge) {
  const at::Tensor places = at::arange(tensor.size(dim), tensor.options().dtype(at::kDouble));
  at::Tensor factors = places.new_full(places.sizes(), scale);
  factors.slice(0, 0, matrix.length, matrix.type == 1 ? matrix.length - 1 : matrix.length)
      .mul_(edge);
  if (rate != 0) {
    const double step = -std::numbers::pi * rate / static_cast<double>(matrix.half_period());
    factors = at::polar(factors, places.add(offset).mul(step));
  }
  c10::DimVector shape(tensor.dim(), 1);
  shape[dim] = tensor.size(dim);
  return tensor.mul(
      factors.to(real_or_complex(working_dtype(tensor.scalar_type()), rate == 0)).view(shape));
}

/// The angles are pi (j + a)(k + b) / half period, where a and b are 0 or a half. So each type is
/// the real part of a Fourier transform over a whole period, between two phase shifts.
at::Tensor unfused_cosines(const at::Tensor& input, const CosineTransform& call) {
  const DctMatrix matrix = call.matrix();
  const double a = matrix.type % 2 == 0 ? 0.5 : 0;
  const double b = matrix.type > 2 ? 0.5 : 0;
  const Transform fourier{.dims = {call.dim},
                          .lengths = {2 * matrix.half_period()},
                          .output_lengths = {call.output_length},
                          .kind = b == 0 ? Kind::r2c : Kind::c2c,
                          .precision = working_dtype(call.precision)};
  const at::Tensor bins =
      fourier(phase_shifted(input, call.dim, matrix, b, 0, 1, matrix.input_edge));
  return at::real(
      phase_shifted(bins, call.dim, matrix, a, b, 2 * matrix.scale, matrix.output_edge));
}

at::Tensor compute_cosines(const at::Tensor& input, const CosineTransform& call) {
  const at::Tensor output = call.allocate(input);
  const auto plan = [&](const KernelSite& site) {
    return plan_dct(call.problem(input, output), site.gpu);
  };
  return run_fused_or_unfused(input, output, plan, [&] { return unfused_cosines(input, call); });
}

/// Gives `Function` the signature of the schema.
template <at::Tensor (*Function)(const at::Tensor&, const CosineTransform&)>
at::Tensor cosine_kernel(const at::Tensor& input, std::int64_t dim, std::int64_t type,
                         c10::SymInt length, c10::SymInt output_length, std::int64_t scaling,
                         double input_edge, double output_edge, at::ScalarType precision) {
  const CosineTransform call{dim,
                             type,
                             std::move(length),
                             std::move(output_length),
                             static_cast<Scaling>(scaling),
                             input_edge,
                             output_edge,
                             precision};
  call.check(input);
  return Function(input, call);
}

}  // namespace

/// SciPy counts the edges of types 1 and 3 half. "ortho" shares that between the two sides.
CosineTransform CosineTransform::as_in_scipy(std::int64_t type, Scaling scaling) {
  constexpr double kRootHalf = std::numbers::sqrt2 / 2;
  const bool is_orthogonal = scaling == Scaling::root_n;
  CosineTransform transform{.type = type, .scaling = scaling};
  if (type % 2 == 1) transform.input_edge = is_orthogonal ? kRootHalf : 0.5;
  if (type < 3 && is_orthogonal) transform.output_edge = kRootHalf;
  return transform;
}

void CosineTransform::check(const at::Tensor& input) const {
  TORCH_CHECK(is_precision(input.scalar_type()) && is_precision(precision) &&
                  working_dtype(input.scalar_type()) == working_dtype(precision),
              kMisused);
  TORCH_CHECK(dim >= 0 && dim < input.dim() && type >= 1 && type <= 4, kMisused);
  TORCH_SYM_CHECK(length.sym_ge(type == 1 ? 2 : 1), kMisused);
  TORCH_SYM_CHECK(input.sym_size(dim).sym_le(length), kMisused);
  TORCH_SYM_CHECK(output_length.sym_le(length), kMisused);
}

at::Tensor CosineTransform::allocate(const at::Tensor& input) const {
  return OutputLayout(input, {.dims = {dim},
                              .lengths = {length},
                              .output_lengths = {output_length},
                              .kind = Kind::c2r_twosided,
                              .precision = precision})
      .allocate();
}

DctMatrix CosineTransform::matrix() const {
  DctMatrix dct{static_cast<int>(type), length.expect_int(), 1, input_edge, output_edge};
  const double period = 2 * static_cast<double>(dct.half_period());
  if (scaling != Scaling::none)
    dct.scale = 1 / (scaling == Scaling::n ? period : std::sqrt(period));
  return dct;
}

DctProblem CosineTransform::problem(const at::Tensor& input, const at::Tensor& output) const {
  DctProblem dct{matrix(), precision_of(input.scalar_type()), precision_of(output.scalar_type())};
  for (std::int64_t i = 0; i < input.dim(); ++i) {
    dct.dimensions.push_back({0, input.size(i), output.size(i), input.stride(i), output.stride(i)});
  }
  std::swap(dct.dimensions[dim], dct.dimensions.back());
  return dct;
}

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
