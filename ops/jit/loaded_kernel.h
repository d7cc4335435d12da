#pragma once

#include "allocator/storage/lazy_block.h"
#include "ops/jit/kernel.h"
#include "ops/jit/upload_stream.h"

namespace keel {

/// A Kernel with its machine code, which is a prebuilt function or else a cubin.
struct CompiledKernel {
  Kernel kernel;
  CUfunction prebuilt = nullptr;
  std::string cubin{};
};

/// A kernel on one device, with its tables. It must outlive its queued launches.
class LoadedKernel {
 public:
  /// A green context may have too few neighbouring SMs for a cluster.
  enum class Needs { any_context, whole_device, larger_device };

  /// Unless it is prebuilt, this waits for all work on the GPU. The tables come from `storage`.
  LoadedKernel(CudaDriver& driver, DeviceId device, const CompiledKernel& compiled,
               Storage& storage, const UploadStream& uploads);

  Needs needs() const { return needs_; }
  std::size_t table_bytes() const { return tables_.size(); }

  /// `params` is the kernel's `Params`, which `Kernel::grid` may write to.
  void launch(const DriverApi& cuda, CUstream stream, void* params) const;

 private:
  void load_module(CudaDriver& driver, DeviceId device, const CompiledKernel& compiled);

  const unsigned threads_;
  const unsigned shared_bytes_;
  const decltype(Kernel::grid) grid_;
  GpuCapacity capacity_{};
  Needs needs_ = Needs::any_context;
  CudaDriver::Handle<CUmodule> module_;
  CUfunction function_;
  LazyBlock tables_;
};

}  // namespace keel
