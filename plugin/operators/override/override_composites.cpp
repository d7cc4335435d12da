#include "plugin/operators/override/override_composites.h"

#include <c10/util/strides.h>

#include <algorithm>

#include "plugin/compat/aten_kernels.h"
#include "plugin/operators/common/derivatives.h"
#include "plugin/operators/common/dtypes_and_dims.h"
#include "plugin/operators/fft/direct_call.h"
#include "plugin/operators/fft/fft.h"
#include "plugin/operators/fft/roll.h"
#include "plugin/operators/override/diversion.h"
#include "plugin/operators/override/torch_order.h"
#include "runtime/units.h"

namespace keel {
namespace {

using Shape = at::OptionalSymIntArrayRef;

/// A smaller tensor would not repay compiling the roll's kernel.
constexpr std::size_t kMinBytesToRoll = 4_MiB;

/// An input and its transform, in the layout that PyTorch would give.
struct Call {
  at::Tensor input;
  Transform transform;
};

bool has_suitable_dtype(const at::Tensor& input, Kind kind) {
  const at::ScalarType real = c10::toRealValueType(input.scalar_type());
  // Only through PyTorch's own operators does cuFFT compute in float16.
  const bool is_fast_half = real == at::kHalf && needs_no_dispatch(input) &&
                            kernel_site(input).unsupported_reason == nullptr;
  return (real == at::kFloat || real == at::kDouble || input.scalar_type() == at::kBFloat16 ||
          is_fast_half) &&
         input.is_complex() != reads_real(kind);
}

/// Empty if PyTorch's composition is as fast, or if the strides that it gives are not known here.
///
/// @param widens PyTorch would first copy the real input to a complex one.
std::optional<Call> faster_call(const at::Tensor& given, Transform transform, bool widens) {
  // PyTorch gives the other directions of a real transform as lazy conjugates.
  const bool is_lazy =
      !widens && transform.kind != Kind::c2c && transform.inverse != writes_real(transform.kind);
  if (is_lazy || transform.dims.empty() || !has_suitable_dtype(given, transform.kind)) return {};
  const at::Tensor input = transform.fit(given);
  c10::DimVector sizes(input.sizes());
  for (std::size_t i = 0; i < transform.dims.size(); ++i) {
    sizes[transform.dims[i]] = transform.whole_input_length(i).expect_int();
  }
  const bool pads = input.sizes() != c10::IntArrayRef(sizes);
  const bool has_real_adjoint = transform.kind != Kind::c2c && needs_gradient(input);
  const bool saves_a_pass =
      pads || widens || has_real_adjoint || input.scalar_type() == at::kBFloat16;
  if (!saves_a_pass && !needs_no_dispatch(input)) return {};

  if (!pads && !widens) {
    transform.order = torch_order(input, transform);
  } else if (pads ? input.suggest_memory_format() == at::MemoryFormat::Contiguous
                  : input.is_contiguous()) {
    transform.order = torch_order(sizes, c10::contiguous_strides(sizes), transform.dims,
                                  widens ? Kind::c2c : transform.kind);
  } else {
    return {};
  }
  return Call{input, std::move(transform)};
}

/// PyTorch takes bfloat16 only from 2.14.
at::Tensor readable_by_torch(const at::Tensor& input) {
  return input.scalar_type() == at::kBFloat16 ? input.to(at::kFloat) : input;
}

template <auto Torch, Kind TransformKind, bool Inverse, typename Lengths, typename Dims>
at::Tensor transform(const at::Tensor& input, Lengths lengths, Dims dims, Norm norm) {
  if (!may_divert(input)) return Torch(input, std::move(lengths), dims, norm);
  const auto prepare = [&] {
    Transform whole = describe({"", TransformKind, Inverse}, input, lengths, dims, norm);
    const bool widens = std::is_same_v<Lengths, Shape> && whole.kind == Kind::r2c_twosided;
    return faster_call(input, std::move(whole), widens);
  };
  if (const std::optional<Call> call = if_accepted(prepare).value_or(std::nullopt)) {
    return call_directly_if_possible(call->transform, call->input);
  }
  return Torch(readable_by_torch(input), std::move(lengths), dims, norm);
}

template <auto Torch, bool Inverse>
at::Tensor shift(const at::Tensor& input, at::OptionalIntArrayRef dims) {
  const auto prepare = [&] {
    Roll roll;
    for (const std::int64_t dim : chosen_dims(input, std::nullopt, dims)) {
      if (input.size(dim) == 1) continue;
      roll.dims.push_back(dim);
      roll.shifts.push_back((input.size(dim) + (Inverse ? 1 : 0)) / 2);
    }
    return roll;
  };
  const bool is_suitable = may_divert(input) && input.layout() == at::kStrided &&
                           is_precision(c10::toRealValueType(input.scalar_type())) &&
                           input.nbytes() >= kMinBytesToRoll;
  const std::optional<Roll> roll = is_suitable ? if_accepted(prepare) : std::nullopt;
  return roll && !roll->dims.empty() ? (*roll)(input) : Torch(input, dims);
}

constexpr auto kComposite = c10::DispatchKey::CompositeImplicitAutograd;

/// Such as rfft, rfft2 and rfftn.
template <Kind TransformKind, bool Inverse, auto One, auto Two, auto Any>
void override_family(torch::Library& aten, const std::string& name) {
  aten.impl(name.c_str(), kComposite,
            &transform<One, TransformKind, Inverse, std::optional<c10::SymInt>, std::int64_t>);
  aten.impl((name + '2').c_str(), kComposite,
            &transform<Two, TransformKind, Inverse, Shape, c10::IntArrayRef>);
  aten.impl((name + 'n').c_str(), kComposite,
            &transform<Any, TransformKind, Inverse, Shape, at::OptionalIntArrayRef>);
}

}  // namespace

void override_fft_composites(torch::Library& aten) {
  using namespace compat::aten;  // NOLINT(google-build-using-namespace)
  override_family<Kind::c2c, false, fft_fft_symint, fft_fft2_symint, fft_fftn_symint>(aten,
                                                                                      "fft_fft");
  override_family<Kind::c2c, true, fft_ifft_symint, fft_ifft2_symint, fft_ifftn_symint>(aten,
                                                                                        "fft_ifft");
  override_family<Kind::r2c, false, fft_rfft_symint, fft_rfft2_symint, fft_rfftn_symint>(
      aten, "fft_rfft");
  override_family<Kind::c2r, true, fft_irfft_symint, fft_irfft2_symint, fft_irfftn_symint>(
      aten, "fft_irfft");
  override_family<Kind::c2r, false, fft_hfft_symint, fft_hfft2_symint, fft_hfftn_symint>(
      aten, "fft_hfft");
  override_family<Kind::r2c, true, fft_ihfft_symint, fft_ihfft2_symint, fft_ihfftn_symint>(
      aten, "fft_ihfft");
  aten.impl("fft_fftshift", kComposite, &shift<fft_fftshift, false>);
  aten.impl("fft_ifftshift", kComposite, &shift<fft_ifftshift, true>);
}

}  // namespace keel
