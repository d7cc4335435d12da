#include "plugin/operators/registration.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include "plugin/operators/conv/fftconv.h"
#include "plugin/operators/dct/dct.h"
#include "plugin/operators/dst/dst.h"
#include "plugin/operators/fft/schemas.h"
#include "plugin/operators/generated/generated_fft.h"
#include "plugin/operators/modes/spectral_conv.h"
#include "plugin/operators/stft/stft.h"
#include "runtime/errors.h"

namespace keel {

void register_operators() {
  if (c10::Dispatcher::singleton().findSchema({"keel::_transform", ""})) {
    throw Error(
        "Another copy of libkeel.so is loaded already, so this one has registered nothing.");
  }
  static auto& library =
      *new torch::Library(torch::Library::DEF, "keel", std::nullopt, __FILE__, __LINE__);
  define_fft_operators(library);
  define_stft_operators(library);
  define_conv_operators(library);
  define_dct_operators(library);
  define_dst_operators(library);
  define_modes_operators(library);
  define_generated_operators(library);
}

}  // namespace keel
