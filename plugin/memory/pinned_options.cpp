#include "plugin/memory/pinned_options.h"

#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>

#include <memory>

#include "allocator/host/pinned_segments.h"
#include "plugin/compat/allocator_config.h"
#include "plugin/memory/torch_options.h"
#include "runtime/errors.h"
#include "runtime/host_memory.h"
#include "runtime/resident_pages.h"

namespace keel {
namespace {

/// Makes a call of CUDA's runtime on the device, also during a capture, and leaves no error behind
/// for the program's next launch to find.
template <typename Call>
cudaError_t call_on(DeviceId device, const Call& call) {
  const c10::cuda::CUDAGuard on_device(static_cast<c10::DeviceIndex>(device));
  const c10::cuda::CUDAStreamCaptureModeGuard even_in_a_capture(cudaStreamCaptureModeRelaxed);
  const cudaError_t result = call();
  if (result != cudaSuccess) static_cast<void>(cudaGetLastError());
  return result;
}

void check(cudaError_t result, const char* call) {
  if (result != cudaSuccess)
    throw CudaError(result,
                    concat("CUDA error: ", cudaGetErrorString(result), " (from ", call, ')'));
}

/// cudaHostAlloc faults its pages in under a lock that other threads' CUDA calls need. Here that is
/// done first, and the driver only locks the pages.
std::optional<PinnedMemory> pin_by_registering(DeviceId device, std::size_t size) {
  if (size > host_memory_available()) return std::nullopt;
  std::shared_ptr<void> pages = map_resident_pages(
      size, PinnedSegments::kMaxAlignment, compat::allocator_config::pinned_num_register_threads());
  if (!pages) return std::nullopt;
  const cudaError_t result = call_on(
      device, [&] { return cudaHostRegister(pages.get(), size, cudaHostRegisterPortable); });
  if (result == cudaErrorMemoryAllocation) return std::nullopt;
  check(result, "cudaHostRegister");
  // The pages are unmapped with the last copy of this function.
  const auto unpin = [device, pages] {
    check(call_on(device, [&] { return cudaHostUnregister(pages.get()); }), "cudaHostUnregister");
  };
  return PinnedMemory{reinterpret_cast<Address>(pages.get()), unpin};
}

}  // namespace

PinnedOptions current_pinned_options() {
  torch_options::read_variable();
  PinnedOptions options;
  if (compat::allocator_config::pinned_use_cuda_host_register()) options.pin = pin_by_registering;
  compat::allocator_config::read_pinned_sizes(options);
  return options;
}

}  // namespace keel
