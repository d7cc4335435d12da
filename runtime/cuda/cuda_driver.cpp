#include "runtime/cuda/cuda_driver.h"

#include "runtime/errors.h"

namespace keel {
namespace {

CUevent to_cuda(EventHandle event) { return reinterpret_cast<CUevent>(event); }

int attribute(const DriverApi& api, DeviceId device, CUdevice_attribute name) {
  int value = 0;
  api.check(api.cuDeviceGetAttribute(&value, name, device), "cuDeviceGetAttribute");
  return value;
}

CUmemAllocationProp page_properties(const DriverApi& api, DeviceId device) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = device;
  // Network cards can read cudaMalloc's memory, and collectives count on that.
  properties.allocFlags.gpuDirectRDMACapable = static_cast<unsigned char>(
      attribute(api, device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED));
  return properties;
}

CUmemAccessDesc full_access(DeviceId device) {
  CUmemAccessDesc access{};
  access.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  access.location.id = device;
  access.flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  return access;
}

/// Reads the answer of a query, for which "not ready" is no failure.
bool is_ready(const CudaDriver::Scope& cuda, CUresult result, std::string_view call) {
  if (result == CUDA_ERROR_NOT_READY) return false;
  cuda->check(result, call);
  return true;
}

}  // namespace

CudaDriver::Scope::Scope(CudaDriver& driver, DeviceId device) : api_(driver.api_for(device)) {
  CUcontext wanted = driver.context(device);
  CUcontext current = nullptr;
  api_.check(api_.cuCtxGetCurrent(&current), "cuCtxGetCurrent");
  if (current != wanted) {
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
  });
  return static_cast<int>(contexts_.size());
}

const DriverApi& CudaDriver::api_for(DeviceId device) {
  const int count = device_count();
  if (device < 0 || device >= count) {
    throw InvalidArgument("There is no CUDA device ", device, ": this process sees ", count, '.');
  }
  return *api_;
}

CUcontext CudaDriver::context(DeviceId device) {
  Context& context = contexts_[device];
  std::call_once(context.retained, [&] {
    api_->check(api_->cuDevicePrimaryCtxRetain(&context.handle, device),
                "cuDevicePrimaryCtxRetain");
  });
  return context.handle;
}

DeviceProperties CudaDriver::properties(DeviceId device) {
  const DriverApi& api = api_for(device);
  DeviceProperties found;
  api.check(api.cuDeviceTotalMem(&found.total_memory, device), "cuDeviceTotalMem");
  found.architecture = 10 * attribute(api, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                       attribute(api, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  found.shared_memory_per_block =
      attribute(api, device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  found.integrated = attribute(api, device, CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0;
  if (attribute(api, device, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) != 0) {
    const CUmemAllocationProp page = page_properties(api, device);
    api.check(api.cuMemGetAllocationGranularity(&found.page_granularity, &page,
                                                CU_MEM_ALLOC_GRANULARITY_MINIMUM),
              "cuMemGetAllocationGranularity");
  }
  return found;
}

MemoryInfo CudaDriver::memory_info(DeviceId device) {
  const Scope cuda(*this, device);
  MemoryInfo info;
  cuda->check(cuda->cuMemGetInfo(&info.free, &info.total), "cuMemGetInfo");
  return info;
}

Address CudaDriver::reserve_addresses(DeviceId device, std::size_t size) {
  const Scope cuda(*this, device);
  CUdeviceptr start = 0;
  const CUresult result = cuda->cuMemAddressReserve(&start, size, 0, 0, 0);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    throw DriverError("The process has no room for ", size >> 30U, " GiB of addresses. They take ",
                      "no memory, but count against `ulimit -v`: lift that limit.");
  }
  cuda->check(result, "cuMemAddressReserve");
  return start;
}

void CudaDriver::free_addresses(DeviceId device, Address start, std::size_t size) {
  const Scope cuda(*this, device);
  cuda->check(cuda->cuMemAddressFree(start, size), "cuMemAddressFree");
}

std::optional<PageHandle> CudaDriver::create_page(DeviceId device, std::size_t size) {
  const Scope cuda(*this, device);
  const CUmemAllocationProp properties = page_properties(*api_, device);
  CUmemGenericAllocationHandle page = 0;
  const CUresult result = cuda->cuMemCreate(&page, size, &properties, 0);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) return std::nullopt;
  cuda->check(result, "cuMemCreate");
  return PageHandle{page};
}

void CudaDriver::release_page(DeviceId device, PageHandle page) {
  const Scope cuda(*this, device);
  cuda->check(cuda->cuMemRelease(static_cast<CUmemGenericAllocationHandle>(page)), "cuMemRelease");
}

bool CudaDriver::map(DeviceId device, Address start, std::size_t size, PageHandle page) {
  const Scope cuda(*this, device);
  CUresult result =
      cuda->cuMemMap(start, size, 0, static_cast<CUmemGenericAllocationHandle>(page), 0);
  if (result == CUDA_SUCCESS) {
    const CUmemAccessDesc access = full_access(device);
    result = cuda->cuMemSetAccess(start, size, &access, 1);
    if (result != CUDA_SUCCESS) cuda->check(cuda->cuMemUnmap(start, size), "cuMemUnmap");
  }
  if (result == CUDA_ERROR_OUT_OF_MEMORY) return false;
  cuda->check(result, "cuMemMap or cuMemSetAccess");
  return true;
}

void CudaDriver::grant_access(DeviceId device, Address start, std::size_t size, DeviceId peer) {
  const Scope cuda(*this, device);
  const CUmemAccessDesc access = full_access(peer);
  cuda->check(cuda->cuMemSetAccess(start, size, &access, 1), "cuMemSetAccess");
}

void CudaDriver::unmap(DeviceId device, Address start, std::size_t size) {
  const Scope cuda(*this, device);
  cuda->check(cuda->cuMemUnmap(start, size), "cuMemUnmap");
}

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
  const Scope cuda(*this, stream.device);
  cuda->check(cuda->cuEventRecord(to_cuda(event), to_cuda(stream.id)), "cuEventRecord");
}

bool CudaDriver::record_device(EventHandle event, DeviceId device) {
  const Scope cuda(*this, device);
  if (cuda->record_context == nullptr) return false;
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

void CudaDriver::wait_for_device(DeviceId device) {
  const Scope cuda(*this, device);
  cuda->check(cuda->cuCtxSynchronize(), "cuCtxSynchronize");
}

bool CudaDriver::is_idle(Stream stream) {
  const Scope cuda(*this, stream.device);
  return is_ready(cuda, cuda->cuStreamQuery(to_cuda(stream.id)), "cuStreamQuery");
}

bool CudaDriver::is_capturing(Stream stream) {
  const Scope cuda(*this, stream.device);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = cuda->cuStreamIsCapturing(to_cuda(stream.id), &status);
  // The default stream is drawn into the capture of any stream that synchronises with it.
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return true;
  cuda->check(result, "cuStreamIsCapturing");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void CudaDriver::when_graph_is_gone(Stream stream, std::function<void()> action) {
  using Action = std::function<void()>;
  const Scope cuda(*this, stream.device);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUgraph graph = nullptr;
  cuda->check(cuda->capture_info(to_cuda(stream.id), &status, nullptr, &graph, nullptr, nullptr),
              "cuStreamGetCaptureInfo");
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) {
    throw DriverError("The stream's capture has already failed or ended.");
  }
  auto held = std::make_unique<Action>(std::move(action));
  const auto run = [](void* pointer) {
    (*std::unique_ptr<Action>(static_cast<Action*>(pointer)))();
  };
  CUuserObject object = nullptr;
  cuda->check(
      cuda->cuUserObjectCreate(&object, held.get(), run, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
      "cuUserObjectCreate");
  static_cast<void>(held.release());  // NOLINT(bugprone-unused-return-value): `run` frees it.
  cuda->check(cuda->cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE),
              "cuGraphRetainUserObject");
}

}  // namespace keel
