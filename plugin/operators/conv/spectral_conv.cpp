// The layer of a Fourier neural operator (Li et al., 2021), by transforms that keep only its modes.
//
// A transform crops and pads at the end of a dimension, but the low modes lie around zero. So
// values are modulated first, which moves the lowest negative frequency to bin 0.
#include "plugin/operators/conv/spectral_conv.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/bmm.h>

#include <algorithm>
#include <numbers>

#include "plugin/compat/dispatch_state.h"
#include "plugin/operators/common/definitions.h"
#include "plugin/operators/common/result_dtypes.h"
#include "plugin/operators/fft/transform.h"
#include "plugin/state/process_state.h"

namespace keel {
namespace {

constexpr std::int64_t kFirstAxis = 2;  // After the batch and the channels.

void check_operands(const at::Tensor& input, const at::Tensor& weight) {
  TORCH_CHECK_TYPE(input.defined() && weight.defined(),
                   "spectral_conv expects tensors, but got None");
  TORCH_CHECK(!input.is_complex(), "spectral_conv expects a real input, but got ",
              input.scalar_type(), '.');
  TORCH_CHECK(input.device() == weight.device(), "spectral_conv: the weight is on ",
              weight.device(), ", but the input is on ", input.device(), '.');
  const auto shapes = [&] {
    return c10::str("an input of ", input.sym_sizes(), " and a weight of ", weight.sym_sizes());
  };
  TORCH_CHECK(input.dim() > kFirstAxis && weight.dim() == input.dim() &&
                  input.sym_size(1) == weight.sym_size(0),
              "spectral_conv takes an input of (batch, in, *grid) and a weight of (in, out, "
              "*modes), but got ",
              shapes(), '.');
  for (std::int64_t dim = kFirstAxis; dim < input.dim(); ++dim) {
    const c10::SymInt length = input.sym_size(dim);
    const c10::SymInt bins = dim + 1 == input.dim() ? length / 2 + 1 : length;
    TORCH_CHECK(length > 0 && weight.sym_size(dim) > 0 && weight.sym_size(dim) <= bins,
                "spectral_conv: dimension ", dim, " of the grid has room for 1 to ", bins,
                " modes, but got ", shapes(), '.');
  }
}

/// The factors that move a spectrum up by half its modes, shaped to broadcast along `dim`.
at::Tensor modulation(const at::Tensor& input, const at::Tensor& weight, std::int64_t dim) {
  const c10::SymInt length = input.sym_size(dim);
  const std::int64_t shift = weight.sym_size(dim).guard_int(__FILE__, __LINE__) / 2;
  const c10::complex<double> turns(0, 2 * std::numbers::pi * static_cast<double>(shift));
  c10::SymDimVector shape(input.dim() - dim, 1);
  shape.front() = length;
  // In float32, a large angle would lose its last digits.
  const at::Tensor places = at::arange(length, input.options().dtype(at::kDouble)).div(length);
  return places.mul(turns).exp().to(weight.scalar_type()).view_symint(shape);
}

/// For each mode, a product of (batch, in) and (in, out). The modes stay outermost in memory.
at::Tensor mix_channels(const at::Tensor& modes, const at::Tensor& weight,
                        c10::IntArrayRef modes_first) {
  const at::Tensor left = modes.permute(modes_first);
  const at::Tensor right = weight.permute(modes_first);
  c10::SymDimVector sizes(left.sym_sizes());
  sizes.back() = weight.sym_size(1);
  const at::Tensor mixed = at::bmm(left.flatten(0, -3), right.flatten(0, -3)).view_symint(sizes);
  return mixed.movedim({-2, -1}, {0, 1});
}

at::Tensor spectral_conv(const at::Tensor& input, const at::Tensor& given_weight) {
  ProcessState::instance().check_usable();
  check_operands(input, given_weight);
  const at::ScalarType precision = stored_precision(input);
  const at::ScalarType working = working_dtype(precision);
  const compat::WithoutAutocast as_typed;
  const at::Tensor weight = given_weight.to(c10::toComplexType(working));
  const std::int64_t last = input.dim() - 1;
  const c10::DimVector contiguous = dimension_range(0, input.dim());
  c10::DimVector modes_first = contiguous;
  std::rotate(modes_first.begin(), modes_first.begin() + kFirstAxis, modes_first.end());

  std::vector<at::Tensor> factors(last);
  at::Tensor values = readable_as(input, precision, /*complex=*/false);
  for (std::int64_t dim = last; dim >= kFirstAxis; --dim) {
    if (dim < last) {
      factors[dim] = modulation(input, weight, dim);
      values = values.mul(factors[dim]);
    }
    values = Transform{.dims = {dim},
                       .lengths = {input.sym_size(dim)},
                       .output_lengths = {weight.sym_size(dim)},
                       .kind = dim == last ? Kind::r2c : Kind::c2c,
                       .precision = working,
                       .order = dim == kFirstAxis ? modes_first : contiguous}(values);
  }
  values = mix_channels(values, weight, modes_first);
  for (std::int64_t dim = kFirstAxis; dim <= last; ++dim) {
    values = Transform{.dims = {dim},
                       .lengths = {input.sym_size(dim)},
                       .output_lengths = {input.sym_size(dim)},
                       .kind = dim == last ? Kind::c2r : Kind::c2c,
                       .inverse = true,
                       .scaling = Scaling::n,
                       .precision = dim == last ? precision : working,
                       .order = contiguous}(values);
    if (dim < last) values = values.mul(factors[dim].conj());
  }
  return values;
}

}  // namespace

void define_spectral_conv(torch::Library& library) {
  define_composite(library, "spectral_conv", "(Tensor self, Tensor weight) -> Tensor",
                   &spectral_conv);
}

}  // namespace keel
