#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <vector>

#include "allocator/device/device_allocator.h"
#include "runtime/simulated/simulated_driver.h"

namespace keel {

/// An allocation, or with size 0 the free of a live block. Blocks, streams and pools are numbered
/// from 0, with no gaps. Pool 0 is the default one.
struct TraceEvent {
  std::uint64_t block = 0;
  std::uint64_t size = 0;
  std::uint64_t stream = 0;
  std::uint64_t pool = 0;
};

/// Runs recorded allocations through the real allocator, on a simulated GPU. No kernel runs, so
/// every fence passes at once.
class Replay {
 public:
  struct Peaks {
    std::size_t live = 0;  ///< As asked for.
    std::size_t reserved = 0;
  };

  Replay(Policy policy, std::size_t gpu_size);

  /// Goes on with the trace, and gives the peaks of this stretch. How it is divided changes
  /// nothing. Throws OutOfMemory if the trace does not fit on the GPU.
  Peaks run(std::span<const TraceEvent> events);
  Statistics statistics() { return allocator_.monitor().statistics(); }

 private:
  void allocate(const TraceEvent& event);

  SimulatedDriver gpu_;
  EventManager events_{gpu_, 0, Log(), EventManager::Polling::manual};
  DeviceAllocator allocator_;
  std::vector<Stream> streams_;
  std::vector<Range> blocks_;
  std::set<std::uint64_t> pools_;
  std::size_t live_ = 0;
  std::uint64_t pool_ = 0;  ///< The one that allocations now go to.
};

}  // namespace keel
