#pragma once

#include <string>

#include "ops/disk_cache.h"
#include "ops/passes/pass.h"

namespace keel {

struct CompiledKernel {
  std::string name;
  std::string cubin;
};

/// Makes machine code from the embedded sources with NVRTC. It needs no GPU, and any number of
/// threads may use it.
class KernelCompiler {
 public:
  KernelCompiler(DiskCache cache, Log log) : cache_(std::move(cache)), log_(log) {}

  /// False for a GPU that is newer than the NVRTC which PyTorch brought.
  static bool supports(int architecture);

  /// `architecture` is 90 for sm_90.
  CompiledKernel compile(const Pass& pass, int architecture) const;

 private:
  const DiskCache cache_;
  const Log log_;
};

}  // namespace keel
