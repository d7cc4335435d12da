// The transforms' schemas are those of aten::fft_*, and the complex ones have `centered` too.
#include "plugin/operators/fft/schemas.h"

#include <algorithm>
#include <array>
#include <vector>

#include "plugin/operators/common/definitions.h"
#include "plugin/operators/common/derivatives.h"
#include "plugin/operators/common/dtypes_and_dims.h"
#include "plugin/operators/fft/fft.h"
#include "plugin/operators/fft/roll.h"
#include "plugin/operators/fft/transform.h"

namespace keel {
namespace {

struct Family {
  const char* name;
  Kind kind;
  bool inverse;
};

constexpr std::array kFamilies{Family{"fft", Kind::c2c, false},  Family{"ifft", Kind::c2c, true},
                               Family{"rfft", Kind::r2c, false}, Family{"irfft", Kind::c2r, true},
                               Family{"hfft", Kind::c2r, false}, Family{"ihfft", Kind::r2c, true}};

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
                const Fft* const fft = find_fft(name);
                TORCH_CHECK(fft != nullptr && name.ends_with('n'), kMisused);
                return kernel_passes(*fft, input, lengths, dims);
              });
}

}  // namespace

const Fft* find_fft(std::string_view name) {
  static const auto& all = *[] {
    auto* const ffts = new std::vector<Fft>;
    for (const auto& [family, kind, inverse] : kFamilies) {
      for (const char* rank : {"", "2", "n"})
        ffts->push_back({c10::str(family, rank), kind, inverse});
    }
    return ffts;
  }();
  const auto found = std::ranges::find(all, name, &Fft::name);
  return found == all.end() ? nullptr : &*found;
}

void define_fft_operators(torch::Library& library) {
  library.def(kTransformSchema, {at::Tag::pt2_compliant_tag});
  for (const auto& [name, kind, inverse] : kFamilies) {
    if (is_onesided(kind)) {
      define_family(library, name, kind, inverse);
    } else {
      define_family<bool>(library, name, kind, inverse);
    }
  }
  implement_cpu_and_shape(library);
  implement_cuda(library);
  library.impl("_transform", c10::DispatchKey::Autograd,
               TORCH_FN(transform_kernel<with_linear_derivatives<Transform>>));
  define_kernel_passes(library);
  define_roll(library);
}

}  // namespace keel
