#include "plugin/memory/keel_allocator.h"

#include <c10/cuda/CUDAGuard.h>

#include <algorithm>

#include "allocator/paged/paged_pool.h"
#include "plugin/memory/device_stats.h"
#include "plugin/torch_streams.h"

namespace keel {
namespace {

c10::Device torch_device(DeviceId device) {
  return {c10::DeviceType::CUDA, static_cast<c10::DeviceIndex>(device)};
}

/// PyTorch's memory fraction can lower KEEL_ALLOC_CONF's limit, but not raise it.
std::size_t limit_for(double fraction, DeviceId device) {
  Runtime& runtime = Runtime::instance();
  const std::size_t total = runtime.device(device).properties.total_memory;
  return std::min(runtime.settings().limit.on_card(total),
                  static_cast<std::size_t>(fraction * static_cast<double>(total)));
}

void run_free_memory_callbacks() {
  auto* registry = c10::FreeCudaMemoryCallbacksRegistry();
  for (const std::string& name : registry->Keys()) registry->Create(name)->Execute();
}

void tell_profiler(void* pointer, std::int64_t change, const CardAllocator& allocator,
                   DeviceId device) {
  if (!c10::memoryProfilingEnabled()) return;
  const Statistics now = allocator.statistics();
  c10::reportMemoryUsageToProfiler(pointer, change, now.allocated_bytes.current(),
                                   now.reserved_bytes.current(), torch_device(device));
}

}  // namespace

KeelAllocator& KeelAllocator::instance() {
  static auto* const allocator = new KeelAllocator();
  return *allocator;
}

void KeelAllocator::init(int /*device_count*/) {
  Runtime::instance().check_usable();
  initialized_ = true;
}

CardAllocator& KeelAllocator::on(DeviceId device) {
  Runtime& runtime = Runtime::instance();
  Runtime::Device& services = runtime.device(device);
  if (CardAllocator* allocator = devices_[device]) return *allocator;

  const std::lock_guard lock(mutex_);
  if (devices_[device] == nullptr) {
    auto* allocator = new CardAllocator(
        runtime.driver(), device, services.events, PagedPool::factory(runtime.settings().page_size),
        {run_free_memory_callbacks, [&services] { services.plans.clear(); }});
    allocator->set_limit(
        limit_for(torch_cuda::CUDAAllocatorConfig::per_process_memory_fraction(), device));
    devices_[device] = allocator;
    initialized_ = true;
  }
  return *devices_[device];
}

c10::DataPtr KeelAllocator::allocate(std::size_t size) {
  const c10::DeviceIndex device = c10::cuda::current_device();
  void* pointer =
      size == 0 ? nullptr : allocate_on(size, to_keel(c10::cuda::getCurrentCUDAStream(device)));
  return {pointer, pointer, &free_block, torch_device(device)};
}

void* KeelAllocator::raw_alloc(std::size_t size) { return allocate(size).release_context(); }

void* KeelAllocator::raw_alloc_with_stream(std::size_t size, cudaStream_t stream) {
  if (size == 0) return nullptr;
  const c10::cuda::CUDAStream current = c10::cuda::getCurrentCUDAStream();
  if (stream == current.stream()) return allocate_on(size, to_keel(current));
  return allocate_on(size,
                     to_keel(c10::cuda::getStreamFromExternal(stream, current.device_index())));
}

void* KeelAllocator::allocate_on(std::size_t size, Stream stream) {
  refuse_if_routed(static_cast<Index>(stream.device), reinterpret_cast<cudaStream_t>(stream.id));
  CardAllocator& allocator = on(stream.device);
  try {
    auto* pointer = reinterpret_cast<void*>(allocator.allocate(size, stream));
    tell_profiler(pointer, static_cast<std::int64_t>(round_up(size, kAlignment)), allocator,
                  stream.device);
    return pointer;
  } catch (const OutOfMemory& error) {
    report_out_of_memory(size, stream.device);
    C10_THROW_ERROR(OutOfMemoryError, error.what());
  }
}

void KeelAllocator::report_out_of_memory(std::size_t size, DeviceId device) {
  const Statistics now = on(device).statistics();
  c10::reportOutOfMemoryToProfiler(static_cast<std::int64_t>(size), now.allocated_bytes.current(),
                                   now.reserved_bytes.current(), torch_device(device));
  std::unique_lock lock(mutex_);
  const auto observers = observers_;
  lock.unlock();  // An observer may take the GIL.
  const std::size_t free = Runtime::instance().driver().memory_info(device).free;
  for (const auto& observer : observers) observer(device, size, on(device).limit(), free);
}

void KeelAllocator::free_block(void* pointer) noexcept {
  const Runtime& runtime = Runtime::instance();
  if (pointer == nullptr || !runtime.cuda_is_usable()) return;
  try {
    for (DeviceId device = 0; device < kMostDevices; ++device) {
      CardAllocator* allocator = instance().devices_[device];
      if (allocator == nullptr) continue;
      if (const auto size = allocator->free(reinterpret_cast<Address>(pointer))) {
        tell_profiler(pointer, -static_cast<std::int64_t>(*size), *allocator, device);
        return;
      }
    }
    runtime.log().error(pointer, " was freed twice, or did not come from Keel.");
  } catch (const std::exception& error) {
    runtime.log().warning("the freed block at ", pointer, " will not be reused: ", error.what());
  }
}

void KeelAllocator::recordStream(const c10::DataPtr& pointer, c10::cuda::CUDAStream stream) {
  if (pointer.get() == nullptr || pointer.get_deleter() != &free_block) return;
  on(pointer.device().index())
      .record_stream(reinterpret_cast<Address>(pointer.get()), to_keel(stream),
                     Runtime::instance().device(stream.device_index()).events);
}

void KeelAllocator::emptyCache(c10::MempoolId_t pool) {
  // No private pool can exist, so one that is named has nothing cached.
  if (pool != c10::MempoolId_t{0, 0} || !Runtime::instance().cuda_is_usable()) return;
  for (CardAllocator* allocator : devices_) {
    if (allocator != nullptr) allocator->empty_cache();
  }
}

double KeelAllocator::getMemoryFraction(c10::DeviceIndex device) {
  return static_cast<double>(on(device).limit()) /
         static_cast<double>(Runtime::instance().device(device).properties.total_memory);
}

void KeelAllocator::setMemoryFraction(double fraction, c10::DeviceIndex device) {
  TORCH_CHECK_VALUE(fraction >= 0 && fraction <= 1, "The memory fraction cannot be ", fraction,
                    ". Give one from 0 to 1.");
  on(device).set_limit(limit_for(fraction, device));
}

void KeelAllocator::cacheInfo(c10::DeviceIndex device, std::size_t* largest_block) {
  *largest_block = on(device).largest_available();
}

void KeelAllocator::attachOutOfMemoryObserver(torch_cuda::OutOfMemoryObserver observer) {
  const std::lock_guard lock(mutex_);
  observers_.push_back(std::move(observer));
}

torch_cuda::DeviceStats KeelAllocator::getDeviceStats(c10::DeviceIndex device) {
  return to_device_stats(on(device).statistics());
}

void KeelAllocator::resetAccumulatedStats(c10::DeviceIndex device) { on(device).reset_totals(); }

void KeelAllocator::resetPeakStats(c10::DeviceIndex device) { on(device).reset_peaks(); }

void KeelAllocator::enablePeerAccess(c10::DeviceIndex device, c10::DeviceIndex owner) {
  // This opens the owner's cudaMalloc memory, which other libraries' tensors may be in.
  const c10::cuda::CUDAGuard on_device(device);
  const cudaError_t result = cudaDeviceEnablePeerAccess(owner, 0);
  if (result == cudaErrorPeerAccessAlreadyEnabled) {
    static_cast<void>(cudaGetLastError());
  } else {
    C10_CUDA_CHECK(result);
  }
  on(owner).add_peer(device);
}

void KeelAllocator::copy_data(void* destination, const void* source, std::size_t size) const {
  // The new block is ready only in the order of the current stream.
  C10_CUDA_CHECK(cudaMemcpyAsync(destination, source, size, cudaMemcpyDeviceToDevice,
                                 c10::cuda::getCurrentCUDAStream()));
}

cudaError_t KeelAllocator::memcpyAsync(void* destination, int destination_device,
                                       const void* source, int source_device, std::size_t size,
                                       cudaStream_t stream, bool /*peer_access*/) {
  if (destination_device == source_device) {
    return cudaMemcpyAsync(destination, source, size, cudaMemcpyDeviceToDevice, stream);
  }
  return cudaMemcpyPeerAsync(destination, destination_device, source, source_device, size, stream);
}

}  // namespace keel
