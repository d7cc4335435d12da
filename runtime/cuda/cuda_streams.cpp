// CudaDriver's calls on streams and events.
#include <thread>

#include "runtime/cuda/cuda_driver.h"
#include "runtime/errors.h"

namespace keel {
namespace {

/// Reads the answer of a query, for which "not ready" is no failure.
bool is_ready(const CudaDriver::Scope& cuda, CUresult result, std::string_view call) {
  if (result == CUDA_ERROR_NOT_READY) return false;
  cuda->check(result, call);
  return true;
}

}  // namespace

EventHandle CudaDriver::create_event(DeviceId device) {
  const Scope cuda(*this, device);
  CUevent event = nullptr;
  cuda->check(cuda->cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "cuEventCreate");
  return EventHandle{reinterpret_cast<std::uintptr_t>(event)};
}

void CudaDriver::destroy_event(DeviceId device, EventHandle event) {
  const Scope cuda(*this, device);
  cuda->check(cuda->cuEventDestroy(to_cuda(event)), "cuEventDestroy");
}

void CudaDriver::record(EventHandle event, Stream stream) {
  const StreamScope cuda(*this, stream);
  cuda->check(cuda->cuEventRecord(to_cuda(event), cuda.stream()), "cuEventRecord");
}

bool CudaDriver::record_device(EventHandle event, DeviceId device) {
  const Scope cuda(*this, device);
  if (cuda->record_context == nullptr || contexts_[device].has_other_contexts) return false;
  cuda->check(cuda->record_context(context(device), to_cuda(event)), "cuCtxRecordEvent");
  return true;
}

bool CudaDriver::is_finished(DeviceId device, EventHandle event) {
  const Scope cuda(*this, device);
  return is_ready(cuda, cuda->cuEventQuery(to_cuda(event)), "cuEventQuery");
}

void CudaDriver::wait_for_event(DeviceId device, EventHandle event) {
  const Scope cuda(*this, device);
  cuda->check(cuda->cuEventSynchronize(to_cuda(event)), "cuEventSynchronize");
}

bool CudaDriver::wait_for_event_until(DeviceId device, EventHandle event, Time deadline) {
  while (!is_finished(device, event)) {
    if (now() >= deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

void CudaDriver::wait_for_stream(Stream stream) {
  const Scope cuda(*this, stream.device, caller_context(stream.device).handle);
  cuda->check(cuda->cuStreamSynchronize(to_cuda(stream.id)), "cuStreamSynchronize");
}

/// The primary context's wait covers its green contexts, but no other.
void CudaDriver::wait_for_device(DeviceId device) {
  if (const CallerContext caller = caller_context(device); caller.handle && !caller.is_green) {
    const Scope cuda(*this, device, caller.handle);
    cuda->check(cuda->cuCtxSynchronize(), "cuCtxSynchronize");
  }
  const Scope cuda(*this, device);
  cuda->check(cuda->cuCtxSynchronize(), "cuCtxSynchronize");
}

Stream CudaDriver::create_stream(DeviceId device) {
  const Scope cuda(*this, device);
  CUstream stream = nullptr;
  cuda->check(cuda->cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
  return {device, StreamId{reinterpret_cast<std::uintptr_t>(stream)}};
}

bool CudaDriver::is_idle(Stream stream) {
  const Scope cuda(*this, stream.device, caller_context(stream.device).handle);
  return is_ready(cuda, cuda->cuStreamQuery(to_cuda(stream.id)), "cuStreamQuery");
}

void CudaDriver::order_after(Stream stream, Stream other) {
  const auto bind = [this](Stream one) {
    return Bound{one.device, caller_context(one.device).handle, to_cuda(one.id)};
  };
  order_after(bind(stream), bind(other));
}

void CudaDriver::order_after(Bound stream, Bound other) {
  const Scope ahead(*this, other.device, other.context);
  CUevent created = nullptr;
  ahead->check(ahead->cuEventCreate(&created, CU_EVENT_DISABLE_TIMING), "cuEventCreate");
  const std::unique_ptr<CUevent_st, decltype(ahead->cuEventDestroy)> event(created,
                                                                           ahead->cuEventDestroy);
  ahead->check(ahead->cuEventRecord(created, other.stream), "cuEventRecord");
  const Scope behind(*this, stream.device, stream.context);
  behind->check(behind->cuStreamWaitEvent(stream.stream, created, 0), "cuStreamWaitEvent");
}

/// An event will not do: a kernel overlaps its predecessor across a record and a wait for it.
void CudaDriver::serialize(Stream stream) {
  api_for(stream.device);
  Context& context = contexts_[stream.device];
  std::call_once(context.scratch_made, [&] {
    // On the host, since pages change address most often when the device is full.
    const std::optional<Address> scratch = allocate_pinned(stream.device, 1);
    if (!scratch) throw OutOfMemory("CUDA out of memory. No host memory can be pinned.");
    context.scratch = *scratch;
  });
  fill({context.scratch, 1}, std::byte{0}, stream);
}

}  // namespace keel
