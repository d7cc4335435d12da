#include "ops/plan/loaded_program.h"

#include <algorithm>

namespace keel {

std::vector<KernelSpec> distinct_kernels(std::span<const KernelSpec> specs) {
  std::vector<KernelSpec> distinct;
  for (const KernelSpec& spec : specs) {
    if (std::ranges::count(distinct, spec) == 0) distinct.push_back(spec);
  }
  return distinct;
}

std::vector<CompiledKernel> compile_kernels(Jit& jit, DeviceId device, const DeviceProperties& gpu,
                                            std::span<const KernelSpec> specs, Variant variant) {
  std::vector<CompiledKernel> compiled;
  for (const KernelSpec& spec : distinct_kernels(specs)) {
    compiled.push_back(
        jit.compile(device, gpu.architecture, spec.build({gpu.shared_memory_per_block, variant})));
  }
  return compiled;
}

LoadedProgram::LoadedProgram(CudaDriver& driver, DeviceId device, std::span<const KernelSpec> specs,
                             std::span<const CompiledKernel> compiled, Storage& storage,
                             const UploadStream& uploads) {
  for (const CompiledKernel& kernel : compiled)
    kernels_.emplace_back(driver, device, kernel, storage, uploads);
  const std::vector<KernelSpec> distinct = distinct_kernels(specs);
  for (const KernelSpec& spec : specs)
    launches_.push_back(&kernels_.at(std::ranges::find(distinct, spec) - distinct.begin()));
}

bool LoadedProgram::can_run_on(CudaDriver& driver, Stream stream) const {
  using enum LoadedKernel::Needs;
  const LoadedKernel::Needs needs =
      std::ranges::max_element(kernels_, {}, &LoadedKernel::needs)->needs();
  if (needs != whole_device) return needs == any_context;
  const CudaDriver::StreamScope cuda(driver, stream);
  void* green = nullptr;
  if (cuda->green_context_of != nullptr)
    cuda->check(cuda->green_context_of(cuda.stream(), &green), "cuStreamGetGreenCtx");
  return green == nullptr;
}

std::size_t LoadedProgram::table_bytes() const {
  std::size_t bytes = 0;
  for (const LoadedKernel& kernel : kernels_) bytes += kernel.table_bytes();
  return bytes;
}

void LoadedProgram::launch(const DriverApi& cuda, CUstream stream, const Program& program,
                           const Buffers& buffers) const {
  for (std::size_t i = 0; i < launches_.size(); ++i) {
    KernelArguments::Bytes params = program.launches.at(i).bind(buffers);
    launches_[i]->launch(cuda, stream, params.data());
  }
}

}  // namespace keel
