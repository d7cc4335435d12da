#pragma once

#include "allocator/storage/lazy_block.h"
#include "ops/jit/compiler.h"
#include "ops/jit/kernel.h"
#include "runtime/cuda/cuda_driver.h"

namespace keel {

/// A Kernel that is compiled and loaded on one device, with its tables. Making one waits for no
/// other work on the GPU, and no stream capture sees it. It must outlive its queued launches.
class LoadedKernel {
 public:
  /// The tables come from `storage`.
  LoadedKernel(CudaDriver& driver, DeviceId device, const Kernel& kernel,
               const KernelCompiler& compiler, Storage& storage);

  std::size_t table_bytes() const { return tables_.size(); }

  /// `params` is the kernel's `Params`, which `Kernel::grid` may write to.
  void launch(const CudaDriver::StreamScope& cuda, void* params) const;

 private:
  void load_module(CudaDriver& driver, DeviceId device, const std::string& name,
                   const std::string& cubin);
  void upload_tables(CudaDriver& driver, DeviceId device, const std::vector<std::byte>& values);

  const unsigned threads_;
  const unsigned shared_bytes_;
  const decltype(Kernel::grid) grid_;
  GpuCapacity capacity_{};
  CudaDriver::Handle<CUmodule> module_;
  CUfunction function_ = nullptr;
  LazyBlock tables_;
};

}  // namespace keel
