#pragma once

#include <optional>
#include <string>

#include "ops/jit/disk_cache.h"
#include "ops/jit/kernel.h"
#include "ops/jit/options.h"

namespace keel {

/// Compiles any kernel's source with NVRTC, through the disk cache. It needs no GPU, and any number
/// of threads may use it.
class KernelCompiler {
 public:
  KernelCompiler(DiskCache cache, Log log, JitOptions options = {})
      : cache_(std::move(cache)), log_(log), options_(std::move(options)) {}

  /// False for a GPU that is newer than the NVRTC which PyTorch brought.
  static bool supports(int architecture);

  /// Returns the cubin. The source is compiled after jit/prelude.cuh.
  /// @param architecture 90 for sm_90.
  /// @throws DriverError with NVRTC's log if the source does not compile.
  std::string compile(const KernelSource& source, int architecture) const;
  /// The same cubin, if the disk cache has it.
  std::optional<std::string> find(const KernelSource& source, int architecture) const;

  /// Whether one of the JitOptions is on.
  bool inspects() const { return options_.report_resources || !options_.dump_folder.empty(); }

 private:
  void dump(const std::string& file_name, const std::string& contents) const;

  const DiskCache cache_;
  const Log log_;
  const JitOptions options_;
};

}  // namespace keel
