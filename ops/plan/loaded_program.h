#pragma once

#include <deque>
#include <span>
#include <vector>

#include "ops/jit/jit.h"
#include "ops/jit/loaded_kernel.h"
#include "ops/plan/program.h"

namespace keel {

/// The specs without those that repeat an earlier one, since such launches share a kernel.
std::vector<KernelSpec> distinct_kernels(std::span<const KernelSpec> specs);

/// One for each of `distinct_kernels(specs)`. It waits for NVRTC where none is prebuilt or cached.
std::vector<CompiledKernel> compile_kernels(Jit& jit, DeviceId device, const DeviceProperties& gpu,
                                            std::span<const KernelSpec> specs, Variant variant);

/// The kernels of a Program's launches, on one device.
class LoadedProgram {
 public:
  /// `compiled` has one for each of `distinct_kernels(specs)`.
  LoadedProgram(CudaDriver& driver, DeviceId device, std::span<const KernelSpec> specs,
                std::span<const CompiledKernel> compiled, Storage& storage,
                const UploadStream& uploads);

  /// Whether its clusters, if any, can be launched on the stream.
  bool can_run_on(CudaDriver& driver, Stream stream) const;
  std::size_t table_bytes() const;
  void launch(const DriverApi& cuda, CUstream stream, const Program& program,
              const Buffers& buffers) const;

 private:
  std::deque<LoadedKernel> kernels_;
  std::vector<const LoadedKernel*> launches_;
};

}  // namespace keel
