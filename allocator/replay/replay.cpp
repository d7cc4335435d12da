#include "allocator/replay/replay.h"

#include <algorithm>

namespace keel {
namespace {

SimulatedGpus one_gpu_of(std::size_t size) {
  SimulatedGpus gpus;
  gpus.properties.total_memory = size;
  return gpus;
}

}  // namespace

Replay::Replay(Policy policy, std::size_t gpu_size)
    : gpu_(one_gpu_of(gpu_size)), allocator_(gpu_, 0, events_, std::move(policy)) {}

Replay::Peaks Replay::run(std::span<const TraceEvent> events) {
  std::size_t peak_live = live_;
  for (const TraceEvent& event : events) {
    if (event.size > 0) {
      allocate(event);
      peak_live = std::max(peak_live, live_);
    } else {
      const Range block = blocks_.at(event.block);
      allocator_.free(block.start);
      live_ -= block.size;
    }
  }
  return {peak_live, gpu_.take_peak()};
}

void Replay::allocate(const TraceEvent& event) {
  while (streams_.size() <= event.stream) streams_.push_back(gpu_.create_stream());
  const Stream stream = streams_[event.stream];
  if (event.pool != pool_) {
    if (pool_ != 0) allocator_.mem_pools().end_routing({0, pool_});
    pool_ = event.pool;
    if (pool_ != 0)
      allocator_.mem_pools().begin_routing(
          {0, pool_}, [](StreamId) { return true; }, stream);
    // That makes it keep its free memory even on a full GPU, as a graph's pool does.
    if (pool_ != 0 && pools_.insert(pool_).second) allocator_.mem_pools().checkpoint({0, pool_});
  }
  blocks_.resize(std::max<std::size_t>(blocks_.size(), event.block + 1));
  blocks_[event.block] = {allocator_.allocate(event.size, stream), event.size};
  live_ += event.size;
}

}  // namespace keel
