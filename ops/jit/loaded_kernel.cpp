#include "ops/jit/loaded_kernel.h"

#include <array>

namespace keel {

LoadedKernel::LoadedKernel(CudaDriver& driver, DeviceId device, const Kernel& kernel,
                           const KernelCompiler& compiler, Storage& storage)
    : threads_(kernel.threads),
      shared_bytes_(static_cast<unsigned>(kernel.shared_bytes)),
      grid_(kernel.grid),
      module_(driver, device),
      tables_(storage, kernel.tables.size(), {Storage::Context::Kind::gpu, {device}}) {
  const DeviceProperties gpu = driver.properties(device);
  capacity_ = {kernel.blocks_per_sm * gpu.multiprocessors, gpu.l2_cache};
  load_module(driver, device, kernel.source.name,
              compiler.compile(kernel.source, gpu.architecture));
  if (!kernel.tables.empty()) upload_tables(driver, device, kernel.tables);
}

void LoadedKernel::load_module(CudaDriver& driver, DeviceId device, const std::string& name,
                               const std::string& cubin) {
  const CudaDriver::Scope cuda(driver, device);
  CUmodule loaded = nullptr;
  cuda->check(cuda->cuModuleLoadData(&loaded, cubin.data()), "cuModuleLoadData");
  module_.own(loaded, cuda->cuModuleUnload);
  cuda->check(cuda->cuModuleGetFunction(&function_, loaded, name.c_str()), "cuModuleGetFunction");
  cuda->check(cuda->cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                       static_cast<int>(shared_bytes_)),
              "cuFuncSetAttribute");
}

/// On a stream of its own, which waits for no other and which no capture can see.
void LoadedKernel::upload_tables(CudaDriver& driver, DeviceId device,
                                 const std::vector<std::byte>& values) {
  const CudaDriver::Scope cuda(driver, device);
  CudaDriver::Handle<CUstream> stream(driver, device);
  CUstream created = nullptr;
  cuda->check(cuda->cuStreamCreate(&created, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
  stream.own(created, cuda->cuStreamDestroy);
  cuda->check(cuda->cuMemcpyHtoDAsync(reinterpret_cast<Address>(tables_.mutable_data()),
                                      values.data(), values.size(), created),
              "cuMemcpyHtoDAsync");
  cuda->check(cuda->cuStreamSynchronize(created), "cuStreamSynchronize");
}

void LoadedKernel::launch(const CudaDriver::StreamScope& cuda, void* params) const {
  const unsigned blocks = grid_(params, capacity_);
  const void* tables = tables_.data();
  std::array<void*, 2> arguments{params, static_cast<void*>(&tables)};
  cuda->check(cuda->cuLaunchKernel(function_, blocks, 1, 1, threads_, 1, 1, shared_bytes_,
                                   cuda.stream(), arguments.data(), nullptr),
              "cuLaunchKernel");
}

}  // namespace keel
