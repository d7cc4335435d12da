// Which kernels are compiled when Keel is built.
#pragma once

#include <string>
#include <vector>

#include "ops/jit/kernel.h"

namespace keel {

struct ModuleSource {
  KernelSource whole;
  std::vector<KernelSource> kernels;  ///< Those that plans can find in it.
};

/// The modules are `general_float32`, `general_float64` and `specialized`. Before sm_80 there is
/// only the last.
/// @throws InvalidArgument for another name.
ModuleSource prebuilt_module(const std::string& name, int architecture);

}  // namespace keel
