#include "ops/fft/cufft_plan.h"

#include <cufftXt.h>

#include <algorithm>
#include <vector>

#include "ops/fft/cufft_planner.h"
#include "ops/fft/hermitian.h"
#include "runtime/errors.h"
#include "runtime/event_pool.h"
#include "runtime/units.h"

namespace keel {
namespace {

cudaDataType data_type(Precision precision, bool real) {
  if (precision == Precision::float16) return real ? CUDA_R_16F : CUDA_C_16F;
  if (precision == Precision::float32) return real ? CUDA_R_32F : CUDA_C_32F;
  return real ? CUDA_R_64F : CUDA_C_64F;
}

}  // namespace

CufftPlan::CufftPlan(Jit& jit, DeviceId device, const PlanKey& key)
    : driver_(jit.driver), key_(key), storage_({}, {}, Storage::Backend::of(jit.driver)) {
  const CudaDriver::Scope cuda(driver_, device);
  if (!key.kernels.empty()) load_hermitian(jit, device);
  for (const PlanKey& subplan : cufft_subplans(key)) add_subplan(device, subplan);
  // cuFFT copies a plan's tables, and their address, through the default stream. It does not wait
  // for that, and neither would a launch on a non-blocking stream.
  EventPool events(driver_, device);
  const Event copied = events.take();
  driver_.record(*copied, {device});
  driver_.wait_for_event(device, *copied);
}

void CufftPlan::load_hermitian(Jit& jit, DeviceId device) {
  const PlanKey& c2r = cufft_subplans(key_).back();
  fix_in_place_ = plan_hermitian(c2r, /*copies=*/false);
  fix_a_copy_ = plan_hermitian(c2r, /*copies=*/true);
  const auto compiled =
      compile_kernels(jit, device, driver_.properties(device), key_.kernels, Variant::specialized);
  hermitian_kernel_.emplace(driver_, device, key_.kernels, compiled, storage_,
                            UploadStream(driver_, device));
}

void CufftPlan::add_subplan(DeviceId device, const PlanKey& subplan) {
  cufftHandle handle = 0;
  check(cufftCreate(&handle), "cufftCreate");
  subplans_.emplace_back(driver_, device).own(handle, cufftDestroy);
  check(cufftSetAutoAllocation(handle, 0), "cufftSetAutoAllocation");
  std::vector<long long> lengths(subplan.lengths.begin(), subplan.lengths.end());
  std::size_t workspace_size = 0;
  auto [input, output] = subplan.strides.value_or(std::array<LineStrides, 2>{{{1, 1}, {1, 1}}});
  // Given no embedding, cuFFT ignores the strides.
  const auto embedding = [&](LineStrides& side) {
    return subplan.strides ? side.embedding.data() : nullptr;
  };
  check(cufftXtMakePlanMany(handle, static_cast<int>(lengths.size()), lengths.data(),
                            embedding(input), input.stride, input.distance,
                            data_type(subplan.precision, reads_real(subplan.kind)),
                            embedding(output), output.stride, output.distance,
                            data_type(subplan.precision, writes_real(subplan.kind)), subplan.batch,
                            &workspace_size, data_type(subplan.precision, false)),
        "cufftXtMakePlanMany");
  workspace_size_ = std::max(workspace_size_, workspace_size);
  memsize_ += estimate_memsize(subplan);
}

std::size_t CufftPlan::copy_offset() const {
  constexpr std::size_t kAlignment = 512;
  return round_up(workspace_size_, kAlignment);
}

std::size_t CufftPlan::prepare(const Launch& launch, Stream /*stream*/) {
  if (!launch.preserves_input) return workspace_size_;
  return copy_offset() + spectrum_bytes(cufft_subplans(key_).back());
}

void CufftPlan::launch(const Launch& launch, Stream stream) {
  const CudaDriver::StreamScope cuda(driver_, stream);
  void* const input = launch.preserves_input
                          ? static_cast<std::byte*>(launch.buffers.workspace) + copy_offset()
                          : const_cast<void*>(launch.buffers.input);
  if (hermitian_kernel_ && launch.subplan + 1 == subplans_.size()) {
    hermitian_kernel_->launch(*cuda, cuda.stream(),
                              launch.preserves_input ? fix_a_copy_ : fix_in_place_,
                              {.input = launch.buffers.input, .output = input});
  }
  const cufftHandle handle = subplans_.at(launch.subplan).get();
  check(cufftSetStream(handle, cuda.stream()), "cufftSetStream");
  // A work area of no bytes would have the address of the copy, and a C2R of planes then fails.
  void* const work_area = workspace_size_ == 0 ? nullptr : launch.buffers.workspace;
  check(cufftSetWorkArea(handle, work_area), "cufftSetWorkArea");
  check(cufftXtExec(handle, input, launch.buffers.output,
                    launch.inverse ? CUFFT_INVERSE : CUFFT_FORWARD),
        "cufftXtExec");
}

void CufftPlan::check(cufftResult result, const char* call) const {
  if (result == CUFFT_SUCCESS) return;
  const std::string what = concat(call, " gave cuFFT error ", result, " for ", to_string(key_));
  // On a full GPU, cuFFT mostly reports an internal error.
  if (result == CUFFT_ALLOC_FAILED || result == CUFFT_INTERNAL_ERROR) {
    const bool may_be_a_capture = result == CUFFT_INTERNAL_ERROR && planning_waits_for_device(key_);
    throw OutOfMemory("CUDA out of memory, most likely: ", what, '.',
                      may_be_a_capture ? " Or another stream is capturing a CUDA graph." : "");
  }
  throw DriverError(what, '.');
}

}  // namespace keel
