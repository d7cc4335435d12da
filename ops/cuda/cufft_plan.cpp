#include "ops/cuda/cufft_plan.h"

#include <cufftXt.h>

#include <vector>

#include "ops/planner.h"
#include "runtime/errors.h"

namespace keel {
namespace {

cudaDataType data_type(Precision precision, bool real) {
  if (precision == Precision::float32) return real ? CUDA_R_32F : CUDA_C_32F;
  return real ? CUDA_R_64F : CUDA_C_64F;
}

}  // namespace

CufftPlan::CufftPlan(CudaDriver& driver, DeviceId device, const PlanKey& key)
    : driver_(driver), key_(key), memsize_(estimate_cufft_memsize(key)), handle_(driver, device) {
  const CudaDriver::Scope cuda(driver, device);
  cufftHandle handle = 0;
  check(cufftCreate(&handle), "cufftCreate");
  handle_.own(handle, cufftDestroy);
  check(cufftSetAutoAllocation(handle, 0), "cufftSetAutoAllocation");
  std::vector<long long> lengths(key.lengths.begin(), key.lengths.end());
  check(cufftXtMakePlanMany(handle, static_cast<int>(lengths.size()), lengths.data(), nullptr, 1, 1,
                            data_type(key.precision, reads_real(key.kind)), nullptr, 1, 1,
                            data_type(key.precision, writes_real(key.kind)), key.batch, &work_size_,
                            data_type(key.precision, false)),
        "cufftXtMakePlanMany");
}

void CufftPlan::launch(const Launch& launch, Stream stream) {
  const CudaDriver::Scope cuda(driver_, stream.device);
  check(cufftSetStream(handle_.get(), to_cuda(stream.id)), "cufftSetStream");
  check(cufftSetWorkArea(handle_.get(), launch.work), "cufftSetWorkArea");
  check(cufftXtExec(handle_.get(), const_cast<void*>(launch.input), launch.output,
                    launch.inverse ? CUFFT_INVERSE : CUFFT_FORWARD),
        "cufftXtExec");
}

void CufftPlan::check(cufftResult result, const char* call) const {
  if (result == CUFFT_SUCCESS) return;
  const std::string what = concat(call, " gave cuFFT error ", result, " for ", to_string(key_));
  // On a full card, cuFFT mostly reports an internal error.
  if (result == CUFFT_ALLOC_FAILED || result == CUFFT_INTERNAL_ERROR) {
    throw OutOfMemory("CUDA out of memory, most likely: ", what, '.');
  }
  throw DriverError(what, '.');
}

}  // namespace keel
