#pragma once

#include "ops/cuda/kernel_compiler.h"
#include "ops/plan.h"
#include "runtime/cuda/cuda_driver.h"

namespace keel {

/// One of Keel's row kernels, loaded on a device. It has no tables and needs no scratch.
class RowPlan final : public Plan {
 public:
  RowPlan(CudaDriver& driver, DeviceId device, const PlanKey& key, const CompiledKernel& kernel);

  std::size_t memsize() const override { return memsize_; }
  std::size_t work_size() const override { return 0; }
  void launch(const Launch& launch, Stream stream) override;

 private:
  CudaDriver& driver_;
  const RowGeometry geometry_;
  const std::size_t memsize_;
  CudaDriver::Handle<CUmodule> module_;
  CUfunction function_ = nullptr;
};

}  // namespace keel
