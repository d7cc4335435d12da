#pragma once

#include <deque>
#include <vector>

#include "ops/jit/loaded_kernel.h"
#include "ops/plan/plan.h"

namespace keel {

/// The kernels of one PlanKey, loaded on a device. It runs any Program with that key.
class KernelPlan final : public Plan {
 public:
  KernelPlan(CudaDriver& driver, DeviceId device, const PlanKey& key,
             const KernelCompiler& compiler, std::size_t min_memsize);

  std::size_t memsize() const override;
  /// The workspace depends on the batch, so each Program has its own figure.
  std::size_t workspace_size() const override { return 0; }
  void launch(const Launch& launch, Stream stream) override;

 private:
  CudaDriver& driver_;
  const std::size_t min_memsize_;
  /// Straight from the driver, so that no graph's pool or user's MemPool comes to hold a table.
  Storage storage_;
  std::deque<LoadedKernel> kernels_;
  std::vector<const LoadedKernel*> launches_;  ///< Consecutive launches may share a kernel.
};

}  // namespace keel
