#include "ops/plan/kernel_plan.h"

#include <algorithm>

#include "ops/plan/program.h"

namespace keel {

KernelPlan::KernelPlan(CudaDriver& driver, DeviceId device, const PlanKey& key,
                       const KernelCompiler& compiler, std::size_t min_memsize)
    : driver_(driver), min_memsize_(min_memsize), storage_({}, {}, Storage::Backend::of(driver)) {
  const std::size_t shared_bytes = driver.properties(device).shared_memory_per_block;
  for (std::size_t i = 0; i < key.kernels.size(); ++i) {
    if (i == 0 || key.kernels[i] != key.kernels[i - 1]) {
      kernels_.emplace_back(driver, device, key.kernels[i].build(shared_bytes), compiler, storage_);
    }
    launches_.push_back(&kernels_.back());
  }
}

std::size_t KernelPlan::memsize() const {
  constexpr std::size_t kCodeBytes = 32_KiB;
  std::size_t size = 0;
  for (const LoadedKernel& kernel : kernels_) size += kCodeBytes + kernel.table_bytes();
  return std::max(size, min_memsize_);
}

void KernelPlan::launch(const Launch& launch, Stream stream) {
  const CudaDriver::StreamScope cuda(driver_, stream);
  for (std::size_t i = 0; i < launches_.size(); ++i) {
    KernelArguments::Bytes params = launch.program->launches.at(i).bind(launch.buffers);
    launches_[i]->launch(cuda, params.data());
  }
}

}  // namespace keel
