#include "plugin/memory/pinned_allocator.h"

#include <ATen/Context.h>
#include <c10/cuda/CUDAFunctions.h>

#include "plugin/memory/torch_records.h"
#include "plugin/runtime.h"
#include "plugin/torch_streams.h"

namespace keel {
namespace {

PinnedPool& pinned_pool() { return *Runtime::instance().services().pinned; }

/// Any device can reach the memory, so a thread that has chosen none must not open the first.
DeviceId device_for_pinning() {
  at::globalContext().lazyInitDevice(c10::DeviceType::CUDA);
  return c10::cuda::getDeviceIndexWithPrimaryContext().value_or(c10::cuda::current_device());
}

/// A kernel can read pinned memory with no copy, and so without a word to the allocator.
void keep_for_graph_if_capturing(Address block) {
  if (!c10::cuda::hasPrimaryContext(c10::cuda::current_device())) return;
  const Stream stream = to_keel(c10::cuda::getCurrentCUDAStream());
  if (Runtime::instance().driver().is_capturing(stream)) pinned_pool().record_stream(block, stream);
}

c10::CachingAllocator::DurationStat to_duration_stat(const PinnedPool::Times& times) {
  return {times.total.count(), times.longest.count(), times.shortest.count(), times.count};
}

}  // namespace

PinnedAllocator& PinnedAllocator::instance() {
  static auto* const allocator = new PinnedAllocator();
  return *allocator;
}

c10::DataPtr PinnedAllocator::allocate(std::size_t size) {
  Runtime::instance().check_cuda_is_usable();
  Address block = 0;
  try {
    block = pinned_pool().allocate(size, device_for_pinning);
  } catch (const OutOfMemory& error) {
    C10_THROW_ERROR(OutOfMemoryError, error.what());
  }
  auto* const pointer = reinterpret_cast<void*>(block);
  c10::DataPtr owned(pointer, pointer, &free_block, c10::Device(c10::DeviceType::CPU));
  if (block != 0) keep_for_graph_if_capturing(block);
  return owned;
}

void PinnedAllocator::free_block(void* pointer) noexcept {
  Runtime& runtime = Runtime::instance();
  if (pointer == nullptr || !runtime.cuda_is_usable()) return;
  if (!pinned_pool().free(reinterpret_cast<Address>(pointer))) {
    runtime.log().error("the pinned block at ", pointer,
                        " was freed twice, or did not come from Keel.");
  }
}

/// An empty view may point just past its block, which its storage's context then names.
bool PinnedAllocator::record_event(void* pointer, void* context, c10::Stream stream) {
  const Stream used = to_keel(c10::cuda::CUDAStream(stream));
  return pinned_pool().record_stream(reinterpret_cast<Address>(context), used) ||
         pinned_pool().record_stream(reinterpret_cast<Address>(pointer), used) ||
         native_.record_event(pointer, context, stream);
}

void PinnedAllocator::empty_cache() {
  if (Runtime::instance().cuda_is_usable()) pinned_pool().release_cached();
}

at::HostStats PinnedAllocator::get_stats() {
  Runtime::instance().check_cuda_is_usable();
  pinned_pool().catch_up();
  const auto [memory, allocating, freeing] = pinned_pool().figures();
  at::HostStats stats;
  stats.active_requests = to_torch(memory.active_blocks.all());
  stats.active_bytes = to_torch(memory.active_bytes.all());
  stats.allocations = to_torch(memory.pages.all());
  stats.allocated_bytes = to_torch(memory.reserved_bytes.all());
  stats.host_alloc_time = to_duration_stat(allocating);
  stats.host_free_time = to_duration_stat(freeing);
  stats.num_host_alloc = memory.totals.maps;
  stats.num_host_free = memory.totals.unmaps;
  return stats;
}

void PinnedAllocator::reset_accumulated_stats() { pinned_pool().reset_totals(); }

void PinnedAllocator::reset_peak_stats() { pinned_pool().reset_peaks(); }

}  // namespace keel
