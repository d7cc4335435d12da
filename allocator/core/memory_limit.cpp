#include "allocator/core/memory_limit.h"

#include <algorithm>

namespace keel {
namespace {

/// A program that spills goes on with the GPU full, where CUDA could not even load a kernel. So
/// this much is left free, or a quarter of what may spill if that is less.
constexpr std::size_t kLeftFreeWhenSpilling = 256_MiB;

}  // namespace

MemoryLimit::MemoryLimit(const Pool::Context& context)
    : context_(context),
      capacity_(context.driver.properties(context.device).total_memory),
      bytes_(capacity_) {}

void MemoryLimit::set(std::size_t bytes) { bytes_ = std::min(bytes, capacity_); }

/// What is already reserved can exceed a limit that was lowered.
bool MemoryLimit::may_ever_fit(std::size_t size) const {
  return size <= std::max(bytes_, context_.statistics.reserved_bytes.current()) + context_.spill;
}

std::size_t MemoryLimit::remaining() const {
  const Statistics& statistics = context_.statistics;
  const std::size_t taken = statistics.reserved_bytes.current() + statistics.in_flight_bytes;
  return bytes_ - std::min(bytes_, taken);
}

std::size_t MemoryLimit::budget() const {
  if (context_.spill == 0) return remaining();
  const std::size_t free = context_.driver.memory_info(context_.device).free;
  return std::min(remaining(), free - std::min({free, kLeftFreeWhenSpilling, context_.spill / 4}));
}

}  // namespace keel
