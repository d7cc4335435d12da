// KeelAllocator's calls for CUDA graphs and MemPool.
#include <c10/cuda/CUDAGuard.h>

#include <algorithm>

#include "plugin/compat/torch_errors.h"
#include "plugin/compat/torch_streams.h"
#include "plugin/memory/keel_allocator.h"

namespace keel {
namespace {

struct PoolState final : caching::AllocatorState {
  PoolState(DeviceId device, DeviceAllocator::Checkpoint checkpoint)
      : device(device), checkpoint(std::move(checkpoint)) {}

  const DeviceId device;
  const DeviceAllocator::Checkpoint checkpoint;
};

SegmentPool::Source as_source(const std::shared_ptr<caching::CUDAAllocator>& allocator,
                              c10::DeviceIndex device) {
  const auto allocate = [allocator, device](std::size_t size,
                                            Stream stream) -> std::optional<Address> {
    const c10::cuda::CUDAGuard on_device(device);
    const c10::cuda::CUDAStreamCaptureModeGuard even_in_a_capture(cudaStreamCaptureModeRelaxed);
    void* start = allocator->raw_alloc_with_stream(size, reinterpret_cast<cudaStream_t>(stream.id));
    if (start != nullptr) return reinterpret_cast<Address>(start);
    static_cast<void>(cudaGetLastError());
    return std::nullopt;
  };
  return {allocate, [allocator, device](Address start) {
            const c10::cuda::CUDAGuard on_device(device);
            allocator->raw_delete(reinterpret_cast<void*>(start));
          }};
}

}  // namespace

void KeelAllocator::createOrIncrefPool(Index device, c10::MempoolId_t pool,
                                       std::shared_ptr<CUDAAllocator> own_allocator) {
  // Keel is given as a pool's own allocator by those who pass on whichever is installed.
  const bool is_own = own_allocator && own_allocator.get() != this;
  allocators_.on(device).retain_pool(
      pool, is_own ? std::optional(as_source(own_allocator, device)) : std::nullopt);
}

// Destructors make these two calls, also in a forked child and at exit.

void KeelAllocator::releasePool(Index device, c10::MempoolId_t pool) {
  if (!allocators_.cuda_is_usable()) return;
  if (KEEL_TORCH_SINCE(2, 13)) pool_reservations_.at(device).update(allocators_.on(device));
  allocators_.on(device).release_pool(pool);
}

void KeelAllocator::setUseOnOOM(Index device, c10::MempoolId_t pool, bool lends) {
  if (allocators_.cuda_is_usable()) allocators_.on(device).set_lends_when_full(pool, lends);
}

int KeelAllocator::getPoolUseCount(Index device, c10::MempoolId_t pool) {
  return allocators_.on(device).pool_users(pool);
}

void KeelAllocator::setNoSplit(Index device, c10::MempoolId_t pool) {
  allocators_.on(device).set_one_block_a_segment(pool);
}

void KeelAllocator::beginAllocateToPool(Index device, c10::MempoolId_t pool,
                                        std::function<bool(cudaStream_t)> filter) {
  const auto accepts = [filter = std::move(filter)](StreamId stream) {
    return filter(reinterpret_cast<cudaStream_t>(stream));
  };
  const Stream current = to_keel(c10::cuda::getCurrentCUDAStream(device));
  with_torch_errors([&] { allocators_.on(device).begin_routing(pool, accepts, current); });
}

void KeelAllocator::endAllocateToPool(Index device, c10::MempoolId_t pool) {
  with_torch_errors([&] { allocators_.on(device).end_routing(pool); });
}

bool KeelAllocator::checkPoolLiveAllocations(Index device, c10::MempoolId_t pool,
                                             const std::unordered_set<void*>& expected) {
  const std::vector<DeviceAllocator::Checkpoint::Block> live =
      allocators_.on(device).live_blocks(pool);
  return live.size() == expected.size() && std::ranges::all_of(live, [&](const auto& block) {
           return expected.contains(reinterpret_cast<void*>(block.address));
         });
}

std::shared_ptr<caching::AllocatorState> KeelAllocator::getCheckpointState(Index device,
                                                                           c10::MempoolId_t pool) {
  return std::make_shared<PoolState>(device, allocators_.on(device).checkpoint(pool));
}

caching::CheckpointDelta KeelAllocator::setCheckpointPoolState(
    Index device, std::shared_ptr<caching::AllocatorState> state) {
  const auto ours = std::dynamic_pointer_cast<PoolState>(state);
  TORCH_CHECK(ours && ours->device == device, "The checkpoint was not taken from Keel on device ",
              DeviceId{device}, '.');
  const Recording::Call call(recording_, Recording::Level::STATE);
  caching::CheckpointDelta delta;
  for (const Address freed : allocators_.on(device).restore(ours->checkpoint)) {
    delta.ptrs_freed.push_back(reinterpret_cast<void*>(freed));
  }
  for (const auto& block : ours->checkpoint.blocks) {
    delta.dataptrs_allocd.push_back(to_data_ptr(reinterpret_cast<void*>(block.address), device));
  }
  return delta;
}

}  // namespace keel
