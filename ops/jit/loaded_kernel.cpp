#include "ops/jit/loaded_kernel.h"

#include <array>

namespace keel {

LoadedKernel::LoadedKernel(CudaDriver& driver, DeviceId device, const CompiledKernel& compiled,
                           Storage& storage, const UploadStream& uploads)
    : threads_(compiled.kernel.threads),
      shared_bytes_(static_cast<unsigned>(compiled.kernel.shared_bytes)),
      grid_(compiled.kernel.grid),
      module_(driver, device),
      function_(compiled.prebuilt),
      tables_(storage, compiled.kernel.tables.size(), {Storage::Context::Kind::gpu, {device}}) {
  const DeviceProperties gpu = driver.properties(device);
  capacity_ = {compiled.kernel.blocks_per_sm * gpu.multiprocessors, gpu.l2_cache};
  if (function_ == nullptr) load_module(driver, device, compiled);
  if (tables_.size() > 0) uploads.copy(tables_.mutable_data(), compiled.kernel.tables);
}

void LoadedKernel::load_module(CudaDriver& driver, DeviceId device,
                               const CompiledKernel& compiled) {
  const CudaDriver::Scope cuda(driver, device);
  CUmodule loaded = nullptr;
  cuda->check(cuda->cuModuleLoadData(&loaded, compiled.cubin.data()), "cuModuleLoadData");
  module_.own(loaded, cuda->cuModuleUnload);
  cuda->check(cuda->cuModuleGetFunction(&function_, loaded, compiled.kernel.source.name.c_str()),
              "cuModuleGetFunction");
  cuda->check(cuda->cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                       static_cast<int>(shared_bytes_)),
              "cuFuncSetAttribute");
  if (compiled.kernel.cluster_blocks == 1) return;
  cuda->check(
      cuda->cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
      "cuFuncSetAttribute");
  // A part of a GPU, as under MIG, may have no room for a cluster.
  CUlaunchConfig config{};
  config.gridDimX = compiled.kernel.cluster_blocks;
  config.blockDimX = threads_;
  config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1;
  config.sharedMemBytes = shared_bytes_;
  int clusters = 0;
  const bool fits =
      cuda->cuOccupancyMaxActiveClusters(&clusters, function_, &config) == CUDA_SUCCESS &&
      clusters > 0;
  needs_ = fits ? Needs::whole_device : Needs::larger_device;
}

void LoadedKernel::launch(const DriverApi& cuda, CUstream stream, void* params) const {
  const unsigned blocks = grid_(params, capacity_);
  const void* tables = tables_.data();
  std::array<void*, 2> arguments{params, static_cast<void*>(&tables)};
  cuda.check(cuda.cuLaunchKernel(function_, blocks, 1, 1, threads_, 1, 1, shared_bytes_, stream,
                                 arguments.data(), nullptr),
             "cuLaunchKernel");
}

}  // namespace keel
