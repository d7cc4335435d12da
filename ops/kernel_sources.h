#pragma once

#include <span>

namespace keel {

struct KernelSource {
  const char* name;
  const char* text;
};

/// The files of ops/kernels, which the build embeds.
std::span<const KernelSource> kernel_sources();

}  // namespace keel
