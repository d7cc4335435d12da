// Declares torch.ops.keel. The transforms' schemas are those of aten::fft_*, and the complex ones
// have `centered` too.
#include "plugin/operators/schemas.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <array>

#include "plugin/operators/composite.h"
#include "plugin/operators/definitions.h"
#include "plugin/operators/fft.h"
#include "plugin/operators/transform.h"
#include "plugin/operators/types_and_dims.h"
#include "runtime/errors.h"

namespace keel {
namespace {

struct Family {
  const char* name;
  Kind kind;
  bool inverse;
};

constexpr std::array kFamilies{
    Family{"fft", Kind::complex_to_complex, false}, Family{"ifft", Kind::complex_to_complex, true},
    Family{"rfft", Kind::real_to_half, false},      Family{"irfft", Kind::half_to_real, true},
    Family{"hfft", Kind::half_to_real, false},      Family{"ihfft", Kind::real_to_half, true}};

/// Both overloads. `Centered` is bool or nothing.
template <typename Shape, typename Dims, typename... Centered, typename Function>
void define_overloads(torch::Library& library, const Fft& fft, const std::string& arguments,
                      Function function) {
  constexpr bool kCentres = sizeof...(Centered) > 0;
  const std::string start = c10::str("(Tensor self, ", arguments, ", str? norm=None");
  define_composite(
      library, fft.name, start + (kCentres ? ", *, bool centered=False" : "") + ") -> Tensor",
      [=](const at::Tensor& input, Shape shape, Dims dims, Norm norm, Centered... centered) {
        return function(fft, input, std::move(shape), dims, {norm, (centered || ...)});
      });
  define_composite(library, fft.name + ".out",
                   c10::str(start, ", *, ", kCentres ? "bool centered=False, " : "",
                            "Tensor(a!) out) -> Tensor(a!)"),
                   [=](const at::Tensor& input, Shape shape, Dims dims, Norm norm,
                       Centered... centered, at::Tensor& out) -> at::Tensor& {
                     function(fft, input, std::move(shape), dims, {norm, (centered || ...), &out});
                     return out;
                   });
}

/// Such as rfft, rfft2 and rfftn.
template <typename... Centered>
void define_family(torch::Library& library, const std::string& name, Kind kind, bool inverse) {
  using Shape = at::OptionalSymIntArrayRef;
  define_overloads<std::optional<c10::SymInt>, std::int64_t, Centered...>(
      library, {name, kind, inverse}, "SymInt? n=None, int dim=-1", fft_1d);
  define_overloads<Shape, c10::IntArrayRef, Centered...>(
      library, {name + '2', kind, inverse}, "SymInt[1]? s=None, int[1] dim=[-2,-1]", fft_nd);
  define_overloads<Shape, at::OptionalIntArrayRef, Centered...>(
      library, {name + 'n', kind, inverse}, "SymInt[1]? s=None, int[1]? dim=None", fft_nd);
}

void define_kernel_passes(torch::Library& library) {
  library.def("_kernel_passes(Tensor self, str name, int[] s, int[] dim) -> int",
              [](const at::Tensor& input, std::string_view name, c10::IntArrayRef lengths,
                 c10::IntArrayRef dims) {
                const auto* const family = std::ranges::find_if(kFamilies, [&](const Family& each) {
                  return name == c10::str(each.name, 'n');
                });
                TORCH_CHECK(family != kFamilies.end(), kMisused);
                return kernel_passes({std::string(name), family->kind, family->inverse}, input,
                                     lengths, dims);
              });
}

}  // namespace

void register_operators() {
  if (c10::Dispatcher::singleton().findSchema({"keel::_transform", ""})) {
    throw Error(
        "Another copy of libkeel.so is loaded already, so this one has registered nothing.");
  }
  static auto& library =
      *new torch::Library(torch::Library::DEF, "keel", std::nullopt, __FILE__, __LINE__);
  library.def(kTransformSchema, {at::Tag::pt2_compliant_tag});
  for (const auto& [name, kind, inverse] : kFamilies) {
    if (is_one_sided(kind)) {
      define_family(library, name, kind, inverse);
    } else {
      define_family<bool>(library, name, kind, inverse);
    }
  }
  for (auto* add : {implement_cpu_and_shape, implement_cuda, implement_derivatives,
                    define_short_time, define_stft, define_convolve, define_fftconv, define_cosine,
                    define_dct, define_kernel_passes}) {
    add(library);
  }
}

}  // namespace keel
