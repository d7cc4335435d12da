// Modules of kernels that are compiled when Keel is built, and embedded in its library.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "ops/jit/kernel.h"

namespace keel {

struct EmbeddedModule {
  int architecture;
  std::string_view bytes;  ///< As `PrebuiltModule::pack` gives them.

  /// Machine code also runs on later minor versions.
  bool runs_on(int gpu) const { return gpu / 10 == architecture / 10 && gpu >= architecture; }
};

struct PrebuiltModule {
  /// Identifies a kernel by its whole source, since a name leaves out what depends on the GPU.
  static std::string id_of(const KernelSource& source);

  static std::string pack(std::span<const KernelSource> sources, const std::string& cubin);
  static PrebuiltModule unpack(std::string_view bytes);

  std::map<std::string, std::string> names;  ///< Of its kernels, by their ids.
  std::string cubin;
};

}  // namespace keel
