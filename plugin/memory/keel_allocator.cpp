#include "plugin/memory/keel_allocator.h"

#include "allocator/ipc/ipc_handle.h"
#include "plugin/compat/allocator_config.h"
#include "plugin/compat/c10_internals.h"
#include "plugin/compat/torch_errors.h"
#include "plugin/compat/torch_streams.h"
#include "plugin/memory/mem_pools.h"
#include "plugin/memory/peer_copy.h"
#include "plugin/memory/torch_options.h"
#include "plugin/state/current_tag.h"

namespace keel {
namespace {

[[gnu::noinline]] void report_to_profiler(void* pointer, std::int64_t change,
                                          DeviceAllocator& allocator, DeviceId device) {
  const Statistics now = allocator.monitor().statistics();
  c10::reportMemoryUsageToProfiler(pointer, change, now.allocated_bytes.current(),
                                   now.reserved_bytes.current(),
                                   {c10::DeviceType::CUDA, static_cast<c10::DeviceIndex>(device)});
}

[[gnu::always_inline]] inline void report_allocation(void* pointer, std::size_t size,
                                                     DeviceAllocator& allocator, DeviceId device) {
  if (c10::memoryProfilingEnabled()) {
    report_to_profiler(pointer, static_cast<std::int64_t>(allocator.rounded(size)), allocator,
                       device);
  }
  compat::trace_allocation(reinterpret_cast<Address>(pointer));
}

/// PyTorch names the pool (0, 0) where it means all pools.
std::optional<PoolId> pool_filter(c10::MempoolId_t pool) {
  return pool == PoolId() ? std::nullopt : std::optional(pool);
}

}  // namespace

KeelAllocator& KeelAllocator::instance() {
  static auto* const allocator = new KeelAllocator();
  return *allocator;
}

KeelAllocator::KeelAllocator() {
  torch_options::subscribe([this] { allocators_.apply_torch_options(); });
}

std::string KeelAllocator::name() {
  return compat::allocator_config::is_being_parsed() ? native_.name() : "keel";
}

void KeelAllocator::init(int device_count) {
  ProcessState::instance().check_usable();
  torch_options::read_variable();
  has_one_device_ = device_count == 1;
  initialized_ = true;
}

// Blocks.

inline void* KeelAllocator::allocate_on(std::size_t size, Stream stream) {
  DeviceAllocator& allocator = allocators_.on(stream.device);
  const HistoryRecorder::StackScope stack(recorder_, HistoryRecorder::Level::STATE);
  const Address block = with_torch_errors([&] {
    // Libraries that call the driver count on the context that cudaMalloc leaves current.
    thread_local bool has_context = false;
    if (!has_context) ProcessState::instance().driver().attach_thread(stream.device);
    has_context = true;
    try {
      return allocator.allocate(size, stream, CurrentTag::get());
    } catch (const OutOfMemory& error) {
      oom_handler_.raise(size, stream.device, allocator, error.what());
    }
  });
  auto* pointer = reinterpret_cast<void*>(block);
  report_allocation(pointer, size, allocator, stream.device);
  return pointer;
}

c10::DataPtr KeelAllocator::allocate(std::size_t size) {
  // Asking CUDA takes a good part of a whole allocation's time.
  const Index device = has_one_device_ ? Index{0} : c10::cuda::current_device();
  if (size == 0) return to_data_ptr(nullptr, device);
  return to_data_ptr(allocate_on(size, to_keel(c10::cuda::getCurrentCUDAStream(device))), device);
}

c10::DataPtr KeelAllocator::allocateWithAddress(std::size_t size, void* pointer) {
  const Index device = c10::cuda::current_device();
  if (size == 0) return to_data_ptr(nullptr, device);
  DeviceAllocator& allocator = allocators_.on(device);
  const HistoryRecorder::StackScope stack(recorder_, HistoryRecorder::Level::STATE);
  allocator.allocate_at({reinterpret_cast<Address>(pointer), size},
                        to_keel(c10::cuda::getCurrentCUDAStream(device)), CurrentTag::get());
  c10::DataPtr owned = to_data_ptr(pointer, device);
  report_allocation(pointer, size, allocator, device);
  return owned;
}

void* KeelAllocator::raw_alloc(std::size_t size) { return allocate(size).release_context(); }

void* KeelAllocator::raw_alloc_with_stream(std::size_t size, cudaStream_t stream) {
  if (size == 0) return nullptr;
  return allocate_on(size, to_keel(stream));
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
    compat::trace_free(block);
    const HistoryRecorder::StackScope stack(recorder_, HistoryRecorder::Level::ALL);
    for (DeviceId device = 0; device < allocators_.bound(); ++device) {
      DeviceAllocator* allocator = allocators_.find(device);
      const std::size_t size = allocator == nullptr ? 0 : allocator->free(block);
      if (size == 0) continue;
      if (c10::memoryProfilingEnabled()) {
        report_to_profiler(pointer, -static_cast<std::int64_t>(size), *allocator, device);
      }
      return true;
    }
    return false;
  } catch (const DriverError& error) {
    // After a kernel has faulted, every later free would log the same error.
    if (logged_gpu_failure_.exchange(true)) return true;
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

void* KeelAllocator::getBaseAllocation(void* pointer, std::size_t* size) {
  const Range addresses = allocators_.locate(pointer).second.addresses;
  if (size != nullptr) *size = addresses.size;
  return reinterpret_cast<void*>(addresses.start);
}

// The cache and its limits.

void KeelAllocator::emptyCache(c10::MempoolId_t pool) {
  if (!allocators_.cuda_is_usable()) return;
  const HistoryRecorder::StackScope stack(recorder_, HistoryRecorder::Level::ALL);
  for (const DeviceId device : allocators_.used()) {
    ProcessState::instance().device(device).events.flush();
    ProcessState::instance().services().wait_for_releases();
    with_torch_errors([&] { allocators_.on(device).empty_cache(pool_filter(pool)); });
    CudaIpc::unmap_closed(device);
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
  *largest_block =
      with_torch_errors([&] { return allocators_.on(device).monitor().largest_available(); });
}

// CUDA graphs and MemPool.

void KeelAllocator::createOrIncrefPool(Index device, c10::MempoolId_t pool,
                                       std::shared_ptr<CUDAAllocator> custom_allocator) {
  // Callers that pass on whichever allocator is installed give Keel itself.
  const bool is_custom = custom_allocator && custom_allocator.get() != this;
  allocators_.on(device).mem_pools().retain(
      pool, is_custom ? std::optional(to_segment_source(custom_allocator, device)) : std::nullopt);
}

/// Destructors call this, also in a forked child and at exit.
void KeelAllocator::releasePool(Index device, c10::MempoolId_t pool) {
  if (!allocators_.cuda_is_usable()) return;
  stats_.sample_private_pools(device);
  allocators_.on(device).mem_pools().release(pool);
}

int KeelAllocator::getPoolUseCount(Index device, c10::MempoolId_t pool) {
  return allocators_.on(device).mem_pools().use_count(pool);
}

/// Destructors call this, also in a forked child and at exit.
void KeelAllocator::setUseOnOOM(Index device, c10::MempoolId_t pool, bool use_on_oom) {
  if (allocators_.cuda_is_usable())
    allocators_.on(device).mem_pools().set_use_on_oom(pool, use_on_oom);
}

void KeelAllocator::setNoSplit(Index device, c10::MempoolId_t pool) {
  allocators_.on(device).mem_pools().set_no_split(pool);
}

void KeelAllocator::beginAllocateToPool(Index device, c10::MempoolId_t pool,
                                        std::function<bool(cudaStream_t)> filter) {
  const auto accepts = [filter = std::move(filter)](StreamId stream) {
    return filter(reinterpret_cast<cudaStream_t>(stream));
  };
  const Stream current = to_keel(c10::cuda::getCurrentCUDAStream(device));
  with_torch_errors(
      [&] { allocators_.on(device).mem_pools().begin_routing(pool, accepts, current); });
}

void KeelAllocator::endAllocateToPool(Index device, c10::MempoolId_t pool) {
  with_torch_errors([&] { allocators_.on(device).mem_pools().end_routing(pool); });
}

bool KeelAllocator::checkPoolLiveAllocations(Index device, c10::MempoolId_t pool,
                                             const std::unordered_set<void*>& expected) {
  return has_exactly_these_blocks(allocators_.on(device), pool, expected);
}

std::shared_ptr<caching::AllocatorState> KeelAllocator::getCheckpointState(Index device,
                                                                           c10::MempoolId_t pool) {
  return std::make_shared<TorchCheckpoint>(device,
                                           allocators_.on(device).mem_pools().checkpoint(pool));
}

caching::CheckpointDelta KeelAllocator::setCheckpointPoolState(
    Index device, std::shared_ptr<caching::AllocatorState> state) {
  const TorchCheckpoint& checkpoint = TorchCheckpoint::from(state.get(), device);
  const HistoryRecorder::StackScope stack(recorder_, HistoryRecorder::Level::STATE);
  return checkpoint.restore(allocators_.on(device), &free_block);
}

// Copies, peer devices and other processes.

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
  copy_between_devices({destination_device, reinterpret_cast<Address>(destination)},
                       {source_device, reinterpret_cast<Address>(source)}, size, to_keel(stream),
                       peer_access);
  return cudaSuccess;
}

void KeelAllocator::enablePeerAccess(Index device, Index owner) {
  allocators_.on(owner).add_peer(device);
  CudaIpc::add_peer(owner, device);
  native_importer().enablePeerAccess(device, owner);
}

std::shared_ptr<void> KeelAllocator::getIpcDevPtr(std::string handle) {
  if (!IpcHandle::is_keels(handle)) return native_importer().getIpcDevPtr(std::move(handle));
  const Index device = c10::cuda::current_device();
  allocators_.on(device);  // `emptyCache` unmaps closed tensors only on devices that are in use.
  return CudaIpc::import_pages(device, handle);
}

caching::CUDAAllocator& KeelAllocator::native_importer() {
  std::call_once(native_started_, [this] { native_.init(c10::cuda::device_count()); });
  return native_;
}

// Snapshots.

caching::SnapshotInfo KeelAllocator::snapshot(c10::MempoolId_t pool, bool include_traces) {
  // Counting the devices would start CUDA.
  const int device_count = initialized() ? c10::cuda::device_count() : 0;
  return profiler_.snapshot(pool_filter(pool), include_traces, device_count);
}

}  // namespace keel
