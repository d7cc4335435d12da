#pragma once

#include <c10/cuda/CUDAStream.h>

#include "runtime/driver.h"

namespace keel {

/// PyTorch never destroys its own streams. It numbers an external one by its address.
inline Stream to_keel(const c10::cuda::CUDAStream& stream) {
  const auto address = reinterpret_cast<std::uintptr_t>(stream.stream());
  const bool external = address != 0 && static_cast<std::uintptr_t>(stream.id()) == address;
  return {stream.device_index(), StreamId{address}, !external};
}

/// A bare handle of the current device's. Only the current stream is known to be PyTorch's.
inline Stream to_keel(cudaStream_t stream) {
  const c10::cuda::CUDAStream current = c10::cuda::getCurrentCUDAStream();
  if (stream == current.stream()) return to_keel(current);
  return to_keel(c10::cuda::getStreamFromExternal(stream, current.device_index()));
}

/// PyTorch's view of any stream, as an external one.
inline c10::cuda::CUDAStream to_external_stream(Stream stream) {
  return c10::cuda::getStreamFromExternal(reinterpret_cast<cudaStream_t>(stream.id),
                                          static_cast<c10::DeviceIndex>(stream.device));
}

}  // namespace keel
