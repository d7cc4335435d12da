#include "ops/jit/upload_stream.h"

namespace keel {

UploadStream::UploadStream(CudaDriver& driver, DeviceId device)
    : driver_(driver), device_(device), stream_(driver, device) {
  const CudaDriver::Scope cuda(driver, device);
  CUstream created = nullptr;
  cuda->check(cuda->cuStreamCreate(&created, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
  stream_.own(created, cuda->cuStreamDestroy);
}

void UploadStream::copy(void* to, std::span<const std::byte> bytes) const {
  const CudaDriver::Scope cuda(driver_, device_);
  cuda->check(
      cuda->cuMemcpyHtoDAsync(reinterpret_cast<Address>(to), bytes.data(), bytes.size(), get()),
      "cuMemcpyHtoDAsync");
}

void UploadStream::wait_for(EventHandle event) const {
  const CudaDriver::Scope cuda(driver_, device_);
  cuda->check(cuda->cuStreamWaitEvent(get(), to_cuda(event), 0), "cuStreamWaitEvent");
}

void UploadStream::record(EventHandle event) const {
  const CudaDriver::Scope cuda(driver_, device_);
  cuda->check(cuda->cuEventRecord(to_cuda(event), get()), "cuEventRecord");
}

}  // namespace keel
