#pragma once

#include <torch/library.h>

#include <string>

namespace keel {

/// Defines an operator that only calls others, so that their gradients, shape functions and
/// batching rules serve it. Under autocast it runs at that key, where it can see the setting even
/// while an exported program is decomposed.
template <typename Kernel>
void define_composite(torch::Library& library, const std::string& name,
                      const std::string& signature, const Kernel& kernel) {
  library.def((name + signature).c_str(), {at::Tag::pt2_compliant_tag});
  for (const auto key : {c10::DispatchKey::CompositeImplicitAutograd,
                         c10::DispatchKey::FuncTorchBatchedDecomposition,
                         c10::DispatchKey::AutocastCPU, c10::DispatchKey::AutocastCUDA}) {
    library.impl(name.c_str(), key, Kernel(kernel));
  }
}

}  // namespace keel
