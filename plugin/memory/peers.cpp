// KeelAllocator's calls for other devices and other processes.
#include <ATen/core/CachingHostAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include <map>

#include "allocator/device/copy.h"
#include "allocator/ipc/ipc_handle.h"
#include "plugin/compat/torch_errors.h"
#include "plugin/compat/torch_streams.h"
#include "plugin/memory/keel_allocator.h"

namespace keel {
namespace {

/// PyTorch's pinned allocator and Keel's both keep a block that a capture has used for its graph.
Staging stage(std::size_t size, Stream capturing, DeviceId other) {
  // Once it has joined a capture, a stream stays in it, so each capturing thread has its own.
  thread_local std::map<DeviceId, Stream> streams;
  if (!streams.contains(other))
    streams[other] = ProcessState::instance().driver().create_stream(other);
  at::HostAllocator& pinned = *at::getHostAllocator(c10::DeviceType::CUDA);
  const c10::DataPtr buffer = pinned.allocate(size);
  pinned.record_event(
      buffer.get(), buffer.get_context(),
      c10::cuda::getStreamFromExternal(reinterpret_cast<cudaStream_t>(capturing.id),
                                       static_cast<c10::DeviceIndex>(capturing.device)));
  return {reinterpret_cast<Address>(buffer.get()), streams[other]};
}

}  // namespace

void KeelAllocator::enablePeerAccess(Index device, Index owner) {
  allocators_.on(owner).add_peer(device);
  ProcessSharing::add_peer(owner, device);
  native_importer().enablePeerAccess(device, owner);
}

void KeelAllocator::copy_data(void* destination, const void* source, std::size_t size) const {
  // The new block is ready only in the order of the current stream.
  C10_CUDA_CHECK(cudaMemcpyAsync(destination, source, size, cudaMemcpyDeviceToDevice,
                                 c10::cuda::getCurrentCUDAStream()));
}

cudaError_t KeelAllocator::memcpyAsync(void* destination, int destination_device,
                                       const void* source, int source_device, std::size_t size,
                                       cudaStream_t stream, bool peer_access) {
  // The profiler attributes a copy to its operator only if it is made through the runtime.
  if (destination_device == source_device) {
    return cudaMemcpyAsync(destination, source, size, cudaMemcpyDeviceToDevice, stream);
  }
  const Stream given = to_keel(stream);
  with_torch_errors([&] {
    copy_across(ProcessState::instance().driver(),
                {destination_device, reinterpret_cast<Address>(destination)},
                {source_device, reinterpret_cast<Address>(source)}, size, given, peer_access,
                [&](DeviceId other) { return stage(size, given, other); });
  });
  return cudaSuccess;
}

std::pair<Location, Backing> KeelAllocator::locate(void* pointer) {
  const auto block = reinterpret_cast<Address>(pointer);
  for (const DeviceId device : allocators_.used()) {
    if (auto backing = allocators_.on(device).backing(block)) return {{device, block}, *backing};
  }
  TORCH_CHECK(false, "invalid device pointer: ", pointer,
              ". No live block of Keel's starts there. If it is another library's, clone it.");
}

void* KeelAllocator::getBaseAllocation(void* pointer, std::size_t* size) {
  const Range addresses = locate(pointer).second.addresses;
  if (size != nullptr) *size = addresses.size;
  return reinterpret_cast<void*>(addresses.start);
}

caching::ShareableHandle KeelAllocator::shareIpcHandle(void* pointer) {
  const auto [block, backing] = locate(pointer);
  const auto offset = static_cast<std::ptrdiff_t>(block.address - backing.addresses.start);
  if (!backing.pages.empty()) return {offset, sharing_.share(block)};
  const c10::cuda::CUDAGuard on_device(static_cast<Index>(block.device));
  cudaIpcMemHandle_t handle{};
  C10_CUDA_CHECK(cudaIpcGetMemHandle(&handle, reinterpret_cast<void*>(backing.addresses.start)));
  return {offset, cuda_malloc_ipc_handle({handle.reserved, sizeof handle.reserved})};
}

std::shared_ptr<void> KeelAllocator::getIpcDevPtr(std::string handle) {
  if (IpcHandle::is_keels(handle)) {
    const DeviceId device = c10::cuda::current_device();
    allocators_.on(device);  // `emptyCache` closes dropped tensors on the devices that are in use.
    return ProcessSharing::open(device, handle);
  }
  return native_importer().getIpcDevPtr(std::move(handle));
}

caching::CUDAAllocator& KeelAllocator::native_importer() {
  std::call_once(native_started_, [this] { native_.init(c10::cuda::device_count()); });
  return native_;
}

}  // namespace keel
