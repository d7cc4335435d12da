// Declares torch.ops.keel. The public schemas are those of aten::fft_*.
#include <torch/library.h>

#include "plugin/operators/fft.h"
#include "plugin/operators/transform.h"

namespace keel {
namespace {

template <typename Kernel>
void define(torch::Library& library, const Fft& fft, const char* arguments, Kernel kernel) {
  library.def(
      c10::str(fft.name, "(Tensor self, ", arguments, ", str? norm=None) -> Tensor").c_str());
  library.impl(fft.name.c_str(), c10::DispatchKey::CompositeImplicitAutograd, std::move(kernel));
}

/// Such as rfft, rfft2 and rfftn.
void define_family(torch::Library& library, const std::string& name, Kind kind, bool inverse) {
  const Fft one{name, kind, inverse};
  const Fft two{name + '2', kind, inverse};
  const Fft any{name + 'n', kind, inverse};
  define(library, one, "SymInt? n=None, int dim=-1",
         [one](const at::Tensor& input, std::optional<c10::SymInt> n, std::int64_t dim, Norm norm) {
           return fft_1d(one, input, std::move(n), dim, norm);
         });
  define(library, two, "SymInt[1]? s=None, int[1] dim=[-2,-1]",
         [two](const at::Tensor& input, at::OptionalSymIntArrayRef shape, c10::IntArrayRef dims,
               Norm norm) { return fft_nd(two, input, shape, dims, norm); });
  define(
      library, any, "SymInt[1]? s=None, int[1]? dim=None",
      [any](const at::Tensor& input, at::OptionalSymIntArrayRef shape, at::OptionalIntArrayRef dims,
            Norm norm) { return fft_nd(any, input, shape, dims, norm); });
}

}  // namespace

TORCH_LIBRARY(keel, library) {
  library.def(kTransformSchema);
  define_family(library, "fft", Kind::complex_to_complex, /*inverse=*/false);
  define_family(library, "ifft", Kind::complex_to_complex, /*inverse=*/true);
  define_family(library, "rfft", Kind::real_to_half, /*inverse=*/false);
  define_family(library, "irfft", Kind::half_to_real, /*inverse=*/true);
  define_family(library, "hfft", Kind::half_to_real, /*inverse=*/false);
  define_family(library, "ihfft", Kind::real_to_half, /*inverse=*/true);
}

}  // namespace keel
