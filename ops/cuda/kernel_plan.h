#pragma once

#include <deque>
#include <vector>

#include "allocator/storage/lazy_block.h"
#include "ops/cuda/kernel_compiler.h"
#include "ops/plan.h"
#include "runtime/cuda/cuda_driver.h"

namespace keel {

/// Keel's kernels for the passes of one transform, loaded on a device with their tables.
class KernelPlan final : public Plan {
 public:
  KernelPlan(CudaDriver& driver, DeviceId device, const PlanKey& key,
             const KernelCompiler& compiler);

  std::size_t memsize() const override;
  /// What lies between passes depends on the batch, so each schedule has its own figure.
  std::size_t work_size() const override { return 0; }
  void launch(const Launch& launch, Stream stream) override;

 private:
  struct Kernel {
    Kernel(KernelPlan& plan, DeviceId device, Pass designed, const CompiledKernel& compiled);

    unsigned shared_bytes() const;

    const Pass pass;
    CudaDriver::Handle<CUmodule> module;
    CUfunction function = nullptr;
    unsigned blocks_ahead = 0;
    unsigned running_blocks = 0;
    LazyBlock tables;
  };

  template <typename Real>
  void load_tables(DeviceId device);
  template <typename Real>
  void launch_passes(const Launch& launch, Stream stream);

  CudaDriver& driver_;
  const Precision precision_;
  /// cuFFT's for these lengths, so that the small plans of both engines compare by length.
  const std::size_t least_memsize_;
  /// Straight from the driver, so that no graph's pool or user's MemPool comes to hold a table.
  Storage storage_;
  std::deque<Kernel> kernels_;
  std::vector<const Kernel*> passes_;  ///< Both of a convolution's have the same kernel.
};

}  // namespace keel
