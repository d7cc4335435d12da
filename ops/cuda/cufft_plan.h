#pragma once

#include <cufft.h>

#include <deque>

#include "ops/plan.h"
#include "runtime/cuda/cuda_driver.h"

namespace keel {

/// cuFFT's plans for the stages of a dense batch. They take their work area from each launch.
class CufftPlan final : public Plan {
 public:
  /// Throws OutOfMemory if the GPU may be too full to plan.
  CufftPlan(CudaDriver& driver, DeviceId device, const PlanKey& key);

  std::size_t memsize() const override { return memsize_; }
  std::size_t work_size() const override { return work_size_; }
  void launch(const Launch& launch, Stream stream) override;

 private:
  void add_stage(DeviceId device, const PlanKey& stage);
  void check(cufftResult result, const char* call) const;

  CudaDriver& driver_;
  const PlanKey key_;
  std::size_t memsize_ = 0;
  std::size_t work_size_ = 0;
  std::deque<CudaDriver::Handle<cufftHandle>> stages_;
};

}  // namespace keel
