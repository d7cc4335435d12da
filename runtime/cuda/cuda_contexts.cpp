// How CudaDriver starts, and in which context it makes each call.
#include "runtime/cuda/cuda_driver.h"
#include "runtime/errors.h"

namespace keel {

CudaDriver::Scope::Scope(CudaDriver& driver, DeviceId device, CUcontext context)
    : api_(driver.api_for(device)) {
  CUcontext wanted = context != nullptr ? context : driver.context(device);
  CUcontext current = nullptr;
  api_.check(api_.cuCtxGetCurrent(&current), "cuCtxGetCurrent");
  if (current != wanted) {
    // Whatever Keel is asked to do from another context shows that the program uses one.
    if (context == nullptr) driver.caller_context(device);
    api_.check(api_.cuCtxPushCurrent(wanted), "cuCtxPushCurrent");
    pushed_ = true;
  }
  // These fail only once the context is lost, which the call inside the scope then reports.
  api_.cuThreadExchangeStreamCaptureMode(&mode_);
}

CudaDriver::Scope::~Scope() {
  api_.cuThreadExchangeStreamCaptureMode(&mode_);
  CUcontext popped = nullptr;
  if (pushed_) api_.cuCtxPopCurrent(&popped);
}

CudaDriver::StreamScope::StreamScope(CudaDriver& driver, Stream stream)
    : driver_(driver),
      device_(stream.device),
      given_(to_cuda(stream.id)),
      caller_(driver.caller_context(stream.device)),
      scope_(driver, stream.device, caller_.is_green ? caller_.handle : nullptr) {
  if (caller_.handle == nullptr || caller_.is_green) return;
  CUcontext owner = nullptr;
  {
    const Scope callers(driver, device_, caller_.handle);
    callers->check(callers->cuStreamGetCtx(given_, &owner), "cuStreamGetCtx");
  }
  if (owner != caller_.handle) return;
  scope_->check(scope_->cuStreamCreate(&substitute_, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
  try {
    driver.order_after({device_, nullptr, substitute_}, {device_, owner, given_});
  } catch (const Error&) {
    scope_->cuStreamDestroy(substitute_);
    throw;
  }
}

CudaDriver::StreamScope::~StreamScope() {
  if (substitute_ == nullptr) return;
  try {
    driver_.order_after({device_, caller_.handle, given_}, {device_, nullptr, substitute_});
  } catch (const Error&) {
    // The context is lost, and the program's next launch will say so.
  }
  scope_->cuStreamDestroy(substitute_);
}

int CudaDriver::device_count() {
  std::call_once(started_, [this] {
    api_ = DriverApi::load();
    if (!api_) return;
    const CUresult result = api_->cuInit(0);
    if (result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY) return;
    api_->check(result, "cuInit");
    int count = 0;
    api_->check(api_->cuDeviceGetCount(&count), "cuDeviceGetCount");
    contexts_ = std::vector<Context>(count);
    known_count_ = count;
  });
  return static_cast<int>(contexts_.size());
}

/// It does not start CUDA, so it also answers when that would fail.
int CudaDriver::cuda_version() {
  int version = 0;
  if (const auto api = DriverApi::load()) {
    api->check(api->cuDriverGetVersion(&version), "cuDriverGetVersion");
  }
  return version;
}

const DriverApi& CudaDriver::api_for(DeviceId device) {
  if (device >= 0 && device < known_count_) return *api_;
  const int count = device_count();
  if (device < 0 || device >= count) {
    throw InvalidArgument("There is no CUDA device ", device, ": this process sees ", count, '.');
  }
  return *api_;
}

CUcontext CudaDriver::context(DeviceId device) {
  Context& context = contexts_.at(device);
  if (CUcontext handle = context.handle) return handle;
  std::call_once(context.retained, [&] {
    CUcontext handle = nullptr;
    api_->check(api_->cuDevicePrimaryCtxRetain(&handle, device), "cuDevicePrimaryCtxRetain");
    context.handle = handle;
  });
  return context.handle;
}

void CudaDriver::open(DeviceId device) { const Scope cuda(*this, device); }

void CudaDriver::attach_thread(DeviceId device) {
  const DriverApi& api = api_for(device);
  CUcontext current = nullptr;
  api.check(api.cuCtxGetCurrent(&current), "cuCtxGetCurrent");
  if (current == nullptr) api.check(api.cuCtxSetCurrent(context(device)), "cuCtxSetCurrent");
}

bool CudaDriver::in_primary_context(DeviceId device) {
  return caller_context(device).handle == nullptr;
}

CudaDriver::CallerContext CudaDriver::caller_context(DeviceId device) {
  const DriverApi& api = api_for(device);
  CUcontext current = nullptr;
  api.check(api.cuCtxGetCurrent(&current), "cuCtxGetCurrent");
  if (current == nullptr || current == context(device)) return {};
  // This fails if the context has been destroyed, and then no stream can belong to it.
  CUdevice its_device = 0;
  if (api.cuCtxGetDevice(&its_device) != CUDA_SUCCESS || its_device != device) return {};
  void* green = nullptr;
  if (api.green_context_of != nullptr) {
    api.check(api.green_context_of(nullptr, &green), "cuStreamGetGreenCtx");
  }
  if (green == nullptr) contexts_[device].has_other_contexts = true;
  return {current, green != nullptr};
}

}  // namespace keel
