#include "plugin/memory/keel_allocator.h"

#include <c10/core/impl/GPUTrace.h>

#include "plugin/compat/torch_errors.h"
#include "plugin/compat/torch_streams.h"
#include "plugin/memory/tagging.h"
#include "plugin/memory/torch_options.h"

namespace keel {
namespace {

c10::Device torch_device(DeviceId device) {
  return {c10::DeviceType::CUDA, static_cast<c10::DeviceIndex>(device)};
}

[[gnu::noinline]] void tell_profiler(void* pointer, std::int64_t change, DeviceAllocator& allocator,
                                     DeviceId device) {
  const Statistics now = allocator.statistics();
  c10::reportMemoryUsageToProfiler(pointer, change, now.allocated_bytes.current(),
                                   now.reserved_bytes.current(), torch_device(device));
}

}  // namespace

KeelAllocator& KeelAllocator::instance() {
  static auto* const allocator = new KeelAllocator();
  return *allocator;
}

KeelAllocator::KeelAllocator() {
  torch_options::watch([this] { allocators_.follow_torch_options(); });
}

std::string KeelAllocator::name() {
  return torch_options::is_being_parsed() ? native_.name() : "keel";
}

void KeelAllocator::init(int device_count) {
  ProcessState::instance().check_usable();
  torch_options::read_variable();
  has_one_device_ = device_count == 1;
  initialized_ = true;
}

inline void* KeelAllocator::allocate_on(std::size_t size, Stream stream) {
  DeviceAllocator& allocator = allocators_.on(stream.device);
  const Recording::Call call(recording_, Recording::Level::STATE);
  const Address block = with_torch_errors([&] {
    // Libraries that call the driver count on the context that cudaMalloc leaves current.
    thread_local bool has_context = false;
    if (!has_context) ProcessState::instance().driver().attach_thread(stream.device);
    has_context = true;
    try {
      return allocator.allocate(size, stream, Tagging::current());
    } catch (const OutOfMemory& error) {
      report_out_of_memory(size, stream.device, error.what());
    }
  });
  auto* pointer = reinterpret_cast<void*>(block);
  if (c10::memoryProfilingEnabled()) {
    tell_profiler(pointer, static_cast<std::int64_t>(allocator.rounded(size)), allocator,
                  stream.device);
  }
  if (const auto* tracer = c10::impl::GPUTrace::get_trace()) {
    (*tracer)->trace_gpu_memory_allocation(c10::kCUDA, block);
  }
  return pointer;
}

c10::DataPtr KeelAllocator::allocate(std::size_t size) {
  // Asking CUDA takes a good part of a whole allocation's time.
  const Index device = has_one_device_ ? Index{0} : c10::cuda::current_device();
  if (size == 0) return to_data_ptr(nullptr, device);
  return to_data_ptr(allocate_on(size, to_keel(c10::cuda::getCurrentCUDAStream(device))), device);
}

void* KeelAllocator::raw_alloc(std::size_t size) { return allocate(size).release_context(); }

void* KeelAllocator::raw_alloc_with_stream(std::size_t size, cudaStream_t stream) {
  if (size == 0) return nullptr;
  return allocate_on(size, to_keel(stream));
}

void KeelAllocator::report_out_of_memory(std::size_t size, DeviceId device, const char* message) {
  DeviceAllocator& allocator = allocators_.on(device);
  const Statistics now = allocator.statistics();
  c10::reportOutOfMemoryToProfiler(static_cast<std::int64_t>(size), now.allocated_bytes.current(),
                                   now.reserved_bytes.current(), torch_device(device));
  rejections_.throw_if_rejected(size, device, allocator, message);
  std::unique_lock lock(observers_mutex_);
  const auto observers = observers_;
  lock.unlock();  // An observer may take the GIL.
  const std::size_t free = ProcessState::instance().driver().memory_info(device).free;
  for (const auto& observer : observers) observer(device, size, allocator.limit(), free);
  C10_THROW_ERROR(OutOfMemoryError, message);
}

void KeelAllocator::free_block(void* pointer) noexcept {
  if (instance().try_to_free(pointer)) return;
  ProcessState::instance().log().error(pointer, " was freed twice, or did not come from Keel.");
}

void KeelAllocator::raw_delete(void* pointer) {
  TORCH_CHECK(try_to_free(pointer), "invalid device pointer: ", pointer,
              ". It was freed twice, or did not come from Keel.");
}

inline bool KeelAllocator::try_to_free(void* pointer) noexcept {
  if (pointer == nullptr || !allocators_.cuda_is_usable()) return true;
  const auto block = reinterpret_cast<Address>(pointer);
  try {
    if (const auto* tracer = c10::impl::GPUTrace::get_trace()) {
      (*tracer)->trace_gpu_memory_deallocation(c10::kCUDA, block);
    }
    const Recording::Call call(recording_, Recording::Level::ALL);
    for (DeviceId device = 0; device < allocators_.bound(); ++device) {
      DeviceAllocator* allocator = allocators_.find(device);
      const std::size_t size = allocator == nullptr ? 0 : allocator->free(block);
      if (size == 0) continue;
      if (c10::memoryProfilingEnabled()) {
        tell_profiler(pointer, -static_cast<std::int64_t>(size), *allocator, device);
      }
      return true;
    }
    return false;
  } catch (const DriverError& error) {
    // After a kernel has faulted, every later free would say the same.
    if (said_gpu_failed_.exchange(true)) return true;
    ProcessState::instance().log().error("found as the block at ", pointer,
                                         " was freed: ", error.what());
  } catch (const std::exception& error) {
    ProcessState::instance().log().warning("the freed block at ", pointer,
                                           " will not be reused: ", error.what());
  }
  return true;
}

void KeelAllocator::recordStream(const c10::DataPtr& pointer, c10::cuda::CUDAStream stream) {
  if (pointer.get() == nullptr || pointer.get_deleter() != &free_block) return;
  allocators_.on(pointer.device().index())
      .record_stream(reinterpret_cast<Address>(pointer.get()), to_keel(stream),
                     ProcessState::instance().device(stream.device_index()).events);
}

void KeelAllocator::emptyCache(c10::MempoolId_t pool) {
  if (!allocators_.cuda_is_usable()) return;
  const Recording::Call call(recording_, Recording::Level::ALL);
  for (const DeviceId device : allocators_.used()) {
    ProcessState::instance().device(device).events.flush();
    ProcessState::instance().services().wait_for_releases();
    with_torch_errors([&] {
      allocators_.on(device).empty_cache(pool == PoolId() ? std::nullopt : std::optional(pool));
    });
    ProcessSharing::close_dropped(device);
  }
}

double KeelAllocator::getMemoryFraction(Index device) {
  return static_cast<double>(allocators_.on(device).limit()) /
         static_cast<double>(ProcessState::instance().device(device).properties.total_memory);
}

void KeelAllocator::setMemoryFraction(double fraction, Index device) {
  TORCH_CHECK_VALUE(fraction >= 0 && fraction <= 1, "The memory fraction cannot be ", fraction,
                    ". Give one from 0 to 1.");
  allocators_.set_fraction(device, fraction);
}

void KeelAllocator::cacheInfo(Index device, std::size_t* largest_block) {
  *largest_block = with_torch_errors([&] { return allocators_.on(device).largest_available(); });
}

void KeelAllocator::attachOutOfMemoryObserver(caching::OutOfMemoryObserver observer) {
  const std::lock_guard lock(observers_mutex_);
  observers_.push_back(std::move(observer));
}

}  // namespace keel
