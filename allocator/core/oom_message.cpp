#include "allocator/core/oom_message.h"

#include <algorithm>

#include "runtime/errors.h"

namespace keel {

std::string oom_message(const DeviceState& state, const AllocationRequest& request, MemoryInfo gpu,
                        std::size_t plan_bytes) {
  const Statistics& statistics = state.statistics;
  const std::size_t backed = statistics.backed_bytes();
  const std::size_t asleep = statistics.asleep_bytes;
  const std::size_t spilled = statistics.spilled_bytes.current();
  const std::size_t live = statistics.allocated_bytes.current();
  const std::size_t active = statistics.active_bytes.current();
  const std::size_t in_pools = state.private_pool_free_bytes();
  const std::size_t in_use = gpu.total - gpu.free;
  const std::size_t others = in_use - std::min(in_use, backed - asleep - spilled + plan_bytes);

  std::string text = concat(
      "CUDA out of memory. Tried to allocate ",
      request.requested >> 60U != 0 ? "more than 1EB memory" : format_bytes(request.requested),
      ". GPU ", state.device, " has a total capacity of ", format_bytes(gpu.total), " of which ",
      format_bytes(gpu.free), " is free. Keel holds ", format_bytes(backed), ": ",
      format_bytes(live), " in live blocks, ", format_bytes(active - live),
      " waiting on a stream, ", format_bytes(in_pools), " kept for graphs and pools and ",
      format_bytes(backed - active - in_pools), " cached.");
  if (asleep > 0) text += concat(" Of all it holds, ", format_bytes(asleep), " is asleep.");
  if (state.policy.spill > 0) {
    text += concat(" Of all it holds, ", format_bytes(spilled), " has spilled to the host, where ",
                   format_bytes(state.policy.spill), " may.");
  }
  text += concat(" FFT plans hold ", format_bytes(plan_bytes),
                 ". CUDA's libraries and other processes use ", format_bytes(others), '.');
  if (state.limit.bytes() < gpu.total) {
    text += concat(" Keel is limited to ", format_bytes(state.limit.bytes()), '.');
  }
  // Only the strategies with buckets round by enough to explain a failure.
  if (request.size - std::min(request.size, request.requested) >= 2_MiB) {
    text += concat(" The request was rounded up to ", format_bytes(request.size), '.');
  }
  return text;
}

}  // namespace keel
