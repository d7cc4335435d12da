#include "plugin/memory/mem_pools.h"

#include <c10/cuda/CUDAGuard.h>

#include <algorithm>

namespace keel {

SegmentPool::Source to_segment_source(const std::shared_ptr<caching::CUDAAllocator>& allocator,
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
  const auto free = [allocator, device](Address start) {
    const c10::cuda::CUDAGuard on_device(device);
    allocator->raw_delete(reinterpret_cast<void*>(start));
  };
  return {allocate, free};
}

bool has_exactly_these_blocks(DeviceAllocator& allocator, PoolId pool,
                              const std::unordered_set<void*>& expected) {
  const std::vector<PoolCheckpoint::LiveBlock> live = allocator.mem_pools().live_blocks(pool);
  return live.size() == expected.size() && std::ranges::all_of(live, [&](const auto& block) {
           return expected.contains(reinterpret_cast<void*>(block.address));
         });
}

const TorchCheckpoint& TorchCheckpoint::from(const caching::AllocatorState* state,
                                             DeviceId device) {
  const auto* const checkpoint = dynamic_cast<const TorchCheckpoint*>(state);
  TORCH_CHECK(checkpoint != nullptr && checkpoint->device_ == device,
              "The checkpoint was not taken from Keel on device ", device, '.');
  return *checkpoint;
}

caching::CheckpointDelta TorchCheckpoint::restore(DeviceAllocator& allocator,
                                                  c10::DeleterFnPtr deleter) const {
  caching::CheckpointDelta delta;
  for (const Address freed : allocator.mem_pools().restore(checkpoint_)) {
    delta.ptrs_freed.push_back(reinterpret_cast<void*>(freed));
  }
  const c10::Device device(c10::DeviceType::CUDA, static_cast<c10::DeviceIndex>(device_));
  for (const auto& block : checkpoint_.blocks) {
    auto* const pointer = reinterpret_cast<void*>(block.address);
    delta.dataptrs_allocd.emplace_back(pointer, pointer, deleter, device);
  }
  return delta;
}

}  // namespace keel
