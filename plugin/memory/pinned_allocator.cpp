#include "plugin/memory/pinned_allocator.h"

#include <ATen/Context.h>
#include <c10/cuda/CUDAFunctions.h>

#include "plugin/compat/cuda_allocator.h"
#include "plugin/compat/torch_errors.h"
#include "plugin/compat/torch_records.h"
#include "plugin/compat/torch_streams.h"
#include "plugin/memory/pinned_options.h"
#include "plugin/state/process_state.h"

namespace keel {
namespace {

PinnedPool& pinned_pool() { return *ProcessState::instance().services().pinned; }

/// Any device can reach the memory, so a thread that has chosen none must not open the first.
DeviceId device_for_pinning() {
  at::globalContext().lazyInitDevice(c10::DeviceType::CUDA);
  return compat::device_with_primary_context().value_or(c10::cuda::current_device());
}

/// A kernel can read pinned memory with no copy, in which case PyTorch records no event for it.
void keep_for_graph_if_capturing(Address block) {
  if (!compat::has_primary_context(c10::cuda::current_device())) return;
  const Stream stream = to_keel(c10::cuda::getCurrentCUDAStream());
  if (stream.id != StreamId{} && ProcessState::instance().driver().is_capturing(stream)) {
    pinned_pool().record_stream(block, stream);
  }
}

compat::DurationStat to_duration_stat(const PinnedPool::Times& times) {
  return {times.total.count(), times.longest.count(), times.shortest.count(), times.count};
}

}  // namespace

PinnedAllocator& PinnedAllocator::instance() {
  static auto* const allocator = new PinnedAllocator();
  return *allocator;
}

c10::DataPtr PinnedAllocator::allocate(std::size_t size) {
  ProcessState::instance().check_cuda_is_usable();
  const HistoryRecorder::StackScope stack(recorder_, HistoryRecorder::Level::STATE);
  const Address block = with_torch_errors(
      [&] { return pinned_pool().allocate(size, device_for_pinning, current_pinned_options()); });
  auto* const pointer = reinterpret_cast<void*>(block);
  c10::DataPtr owned(pointer, pointer, &free_block, c10::Device(c10::DeviceType::CPU));
  if (block != 0) keep_for_graph_if_capturing(block);
  return owned;
}

void PinnedAllocator::free_block(void* pointer) noexcept {
  ProcessState& process = ProcessState::instance();
  if (pointer == nullptr || !process.cuda_is_usable()) return;
  try {
    const HistoryRecorder::StackScope stack(instance().recorder_, HistoryRecorder::Level::ALL);
    if (pinned_pool().free(reinterpret_cast<Address>(pointer))) return;
    process.log().error("the pinned block at ", pointer,
                        " was freed twice, or did not come from Keel.");
  } catch (const std::exception& error) {
    process.log().warning("found as the pinned block at ", pointer, " was freed: ", error.what());
  }
}

/// An empty view may point just past its block, which its storage's context then names.
bool PinnedAllocator::record_event(void* pointer, void* context, c10::Stream stream) {
  const Stream used = to_keel(c10::cuda::CUDAStream(stream));
  return pinned_pool().record_stream(reinterpret_cast<Address>(context), used) ||
         pinned_pool().record_stream(reinterpret_cast<Address>(pointer), used) ||
         native().record_event(pointer, context, stream);
}

void PinnedAllocator::empty_cache() {
  if (!ProcessState::instance().cuda_is_usable()) return;
  with_torch_errors([] { pinned_pool().release_cached(); });
  // PyTorch's allocator has what was pinned before Keel was installed.
  native().empty_cache();
}

at::HostStats PinnedAllocator::get_stats() {
  ProcessState::instance().check_cuda_is_usable();
  pinned_pool().process_events();
  const auto [memory, allocating, freeing, segments_by_size] = pinned_pool().stats();
  at::HostStats stats;
  stats.active_requests = compat::to_torch(memory.active_blocks.all());
  stats.active_bytes = compat::to_torch(memory.active_bytes.all());
  stats.allocations = compat::to_torch(memory.pages.all());
  stats.allocated_bytes = compat::to_torch(memory.reserved_bytes.all());
  stats.host_alloc_time = to_duration_stat(allocating);
  stats.host_free_time = to_duration_stat(freeing);
  stats.num_host_alloc = memory.totals.maps;
  stats.num_host_free = memory.totals.unmaps;
  stats.bucket_allocation.assign(segments_by_size.begin(), segments_by_size.end());
  return stats;
}

void PinnedAllocator::reset_accumulated_stats() { pinned_pool().reset_totals(); }

void PinnedAllocator::reset_peak_stats() { pinned_pool().reset_peaks(); }

void PinnedAllocator::begin_allocate_to_pool(c10::MempoolId_t pool,
                                             std::function<bool(c10::Stream)> filter) {
  TORCH_CHECK(!is_host_mem_pool(pool), "Pool (", pool.first, ", ", pool.second, ") belongs to a ",
              "HostMemPool, so no graph can capture into it. Use torch.cuda.graph_pool_handle().");
  const auto accepts = [filter = std::move(filter)](Stream stream) {
    return filter(ProcessState::instance().services().torch_cuda().to_torch(stream));
  };
  pinned_pool().captures().begin(pool, accepts, to_keel(c10::cuda::getCurrentCUDAStream()));
}

// Destructors call the next two methods, also in a forked child and at exit.

void PinnedAllocator::end_allocate_to_pool(c10::MempoolId_t pool) {
  if (ProcessState::instance().cuda_is_usable()) pinned_pool().captures().end(pool);
}

void PinnedAllocator::release_pool(c10::MempoolId_t pool) {
  if (!ProcessState::instance().cuda_is_usable()) return;
  if (!pinned_pool().host_mem_pools().release(pool)) return pinned_pool().captures().release(pool);
  try {
    pinned_pool().release_cached_of(pool);
  } catch (const std::exception& error) {
    ProcessState::instance().log().warning("found as a HostMemPool was released: ", error.what());
  }
}

void PinnedAllocator::create_pool(c10::MempoolId_t pool) {
  pinned_pool().host_mem_pools().create(pool);
}

bool PinnedAllocator::retain_pool(c10::MempoolId_t pool) {
  return pinned_pool().host_mem_pools().retain(pool);
}

bool PinnedAllocator::is_host_mem_pool(c10::MempoolId_t pool) {
  return get_pool_use_count(pool) > 0;
}

int PinnedAllocator::get_pool_use_count(c10::MempoolId_t pool) {
  return pinned_pool().host_mem_pools().users(pool);
}

void PinnedAllocator::begin_allocate_current_thread_to_pool(c10::MempoolId_t pool) {
  pinned_pool().host_mem_pools().begin_route(pool);
}

void PinnedAllocator::end_allocate_current_thread_to_pool(c10::MempoolId_t pool) {
  pinned_pool().host_mem_pools().end_route(pool);
  if (ProcessState::instance().cuda_is_usable()) pinned_pool().release_cached_of(pool);
}

PinnedPool& PinnedAllocator::recorded_pool() { return pinned_pool(); }

void PinnedAllocator::configure_recording(bool enabled, Gatherer gatherer, std::size_t max_entries,
                                          Level level, bool clear) {
  pinned_pool().configure_history(recorder_.configure(enabled, gatherer, max_entries, level, clear),
                                  HistoryRecorder::describe_caller);
}

}  // namespace keel
