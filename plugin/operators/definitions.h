// The parts of `register_operators`. None registers itself as the library loads, since the PyTorch
// that it would call has not been checked by then.
#pragma once

#include <torch/library.h>

namespace keel {

/// The kernels of `_transform`.
void implement_cpu_and_shape(torch::Library& library);
void implement_cuda(torch::Library& library);
void implement_derivatives(torch::Library& library);

/// Each declares public operators, or the private one that they are built on.
void define_stft(torch::Library& library);
void define_short_time(torch::Library& library);
void define_fftconv(torch::Library& library);
void define_convolve(torch::Library& library);
void define_dct(torch::Library& library);
void define_cosine(torch::Library& library);

/// Defines a private operator, with its kernel for both devices, its shape and its derivatives.
template <typename Kernel>
void define_primitive(torch::Library& library, const char* name, const char* signature,
                      Kernel* compute, Kernel* allocate, Kernel* differentiate) {
  library.def((std::string(name) + signature).c_str(), {at::Tag::pt2_compliant_tag});
  library.impl(name, c10::DispatchKey::CPU, compute);
  library.impl(name, c10::DispatchKey::CUDA, compute);
  library.impl(name, c10::DispatchKey::Meta, allocate);
  library.impl(name, c10::DispatchKey::Autograd, differentiate);
}

}  // namespace keel
