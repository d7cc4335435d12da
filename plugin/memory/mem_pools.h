// The parts of torch.cuda.MemPool and of CUDA graph trees that need more than a change of types.
#pragma once

#include <memory>
#include <unordered_set>

#include "allocator/device/device_allocator.h"
#include "plugin/compat/cuda_allocator.h"

namespace keel {

/// Lets a pool take its segments from the custom allocator of a MemPool.
SegmentPool::Source to_segment_source(const std::shared_ptr<caching::CUDAAllocator>& allocator,
                                      c10::DeviceIndex device);

/// Whether the pool's live blocks are exactly those at `expected`.
bool has_exactly_these_blocks(DeviceAllocator& allocator, PoolId pool,
                              const std::unordered_set<void*>& expected);

/// A pool's checkpoint, in the opaque form that PyTorch stores and later hands back.
class TorchCheckpoint final : public caching::AllocatorState {
 public:
  TorchCheckpoint(DeviceId device, PoolCheckpoint checkpoint)
      : device_(device), checkpoint_(std::move(checkpoint)) {}

  /// @throws c10::Error unless `state` is a checkpoint that Keel took on `device`.
  static const TorchCheckpoint& from(const caching::AllocatorState* state, DeviceId device);

  /// Frees the pool's live blocks and allocates the checkpoint's, which `deleter` will free.
  caching::CheckpointDelta restore(DeviceAllocator& allocator, c10::DeleterFnPtr deleter) const;

 private:
  const DeviceId device_;
  const PoolCheckpoint checkpoint_;
};

}  // namespace keel
