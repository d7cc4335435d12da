#pragma once

#include <cufft.h>

#include <deque>
#include <optional>

#include "ops/jit/jit.h"
#include "ops/plan/loaded_program.h"

namespace keel {

/// cuFFT's plans for one transform, one for each of `cufft_subplans`. They take their workspace
/// from each launch.
///
/// cuFFT does whole, unscaled transforms, on pointers aligned as complex values. Its R2C goes
/// forward only. Its C2R goes backward only, overwrites its input, and needs that to be
/// Hermitian. If its key has the kernel of `plan_hermitian`, the plan makes it so, and can
/// preserve the input.
class CufftPlan final : public Plan {
 public:
  /// Throws OutOfMemory if the GPU may be too full to plan.
  CufftPlan(Jit& jit, DeviceId device, const PlanKey& key);

  std::size_t memsize() const override { return memsize_; }
  std::size_t workspace_size() const override { return workspace_size_; }
  std::size_t prepare(const Launch& launch, Stream stream) override;
  void launch(const Launch& launch, Stream stream) override;

 private:
  void add_subplan(DeviceId device, const PlanKey& subplan);
  void load_hermitian(Jit& jit, DeviceId device);
  /// In the workspace, after cuFFT's part.
  std::size_t copy_offset() const;
  void check(cufftResult result, const char* call) const;

  CudaDriver& driver_;
  const PlanKey key_;
  std::size_t memsize_ = 0;
  std::size_t workspace_size_ = 0;
  std::deque<CudaDriver::Handle<cufftHandle>> subplans_;
  Storage storage_;
  Program fix_in_place_;
  Program fix_a_copy_;
  std::optional<LoadedProgram> hermitian_kernel_;
};

}  // namespace keel
