#pragma once

#include <span>

#include "runtime/cuda/cuda_driver.h"

namespace keel {

/// A stream for a plan's tables, which waits for no other and which no capture can see. The host
/// does not wait for it either, since it may share a hardware queue with a busy stream.
class UploadStream {
 public:
  UploadStream(CudaDriver& driver, DeviceId device);

  CUstream get() const { return stream_.get(); }
  /// `bytes` may go as soon as this returns.
  void copy(void* to, std::span<const std::byte> bytes) const;
  void wait_for(EventHandle event) const;
  /// Marks the end of its work so far.
  void record(EventHandle event) const;

 private:
  CudaDriver& driver_;
  const DeviceId device_;
  CudaDriver::Handle<CUstream> stream_;
};

}  // namespace keel
