// The two ways to define an operator of torch.ops.keel.
#pragma once

#include <torch/library.h>

#include <string>

#include "plugin/compat/dispatch_state.h"

namespace keel {

/// Defines a private operator, with its kernel for both devices, its shape and its derivatives.
template <typename Function>
void define_primitive(torch::Library& library, const char* name, const char* signature,
                      Function* compute, Function* allocate, Function* differentiate) {
  library.def((std::string(name) + signature).c_str(), {at::Tag::pt2_compliant_tag});
  library.impl(name, c10::DispatchKey::CPU, compute);
  library.impl(name, c10::DispatchKey::CUDA, compute);
  library.impl(name, c10::DispatchKey::Meta, allocate);
  library.impl(name, c10::DispatchKey::Autograd, differentiate);
}

/// Defines an operator that only calls others, so that their gradients, shape functions and
/// batching rules serve it. Under autocast it runs at that key, where it can see the setting even
/// while an exported program is decomposed.
template <typename Function>
void define_composite(torch::Library& library, const std::string& name,
                      const std::string& signature, const Function& function) {
  library.def((name + signature).c_str(), {at::Tag::pt2_compliant_tag});
  for (const auto key : {c10::DispatchKey::CompositeImplicitAutograd, compat::kVmapDecomposition,
                         c10::DispatchKey::AutocastCPU, c10::DispatchKey::AutocastCUDA}) {
    library.impl(name.c_str(), key, Function(function));
  }
}

}  // namespace keel
