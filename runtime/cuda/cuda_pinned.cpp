// CudaDriver's calls on page-locked host memory.
#include <sys/mman.h>

#include <algorithm>

#include "runtime/cuda/cuda_driver.h"
#include "runtime/cuda/pinned_parts.h"
#include "runtime/host_memory.h"
#include "runtime/resident_pages.h"
#include "runtime/units.h"

namespace keel {
namespace {

/// For less, asking how much the host has would take longer than the allocation.
constexpr std::size_t kWorthAsking = 64_MiB;
constexpr std::size_t kHugePage = 2_MiB;

bool host_may_have(std::size_t size) {
  return size <= kWorthAsking || size <= host_memory_available();
}

}  // namespace

std::optional<Address> CudaDriver::allocate_pinned(DeviceId device, std::size_t size) {
  if (!host_may_have(size)) return std::nullopt;
  // The driver cuts less than 2 MiB from a shared chunk of that size, anywhere within a page. What
  // takes most of a chunk may as well have it all, and so start on a page.
  if (size > 1_MiB) size = std::max(size, 2_MiB);
  const Scope cuda(*this, device);
  void* start = nullptr;
  const CUresult result = cuda->cuMemHostAlloc(&start, size, CU_MEMHOSTALLOC_PORTABLE);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) return std::nullopt;
  cuda->check(result, "cuMemHostAlloc");
  return reinterpret_cast<Address>(start);
}

std::vector<Range> CudaDriver::allocate_pinned_in_parts(DeviceId device, std::size_t size) {
  const Scope cuda(*this, device);
  const std::lock_guard one_at_a_time(newest_parts_mutex_);
  // The host's free memory does not show what is still to be faulted in.
  if (const auto earlier = newest_parts_.lock()) earlier->wait_until_resident();
  std::shared_ptr<void> pages = host_may_have(size) ? map_pages(size, kHugePage) : nullptr;
  if (!pages) return {};
  madvise(pages.get(), size, MADV_DONTFORK);  // A fork would copy every locked page.

  const auto start = reinterpret_cast<Address>(pages.get());
  auto pinned = std::make_shared<PinnedParts>(std::move(pages), size);
  pinned->pin_through(*cuda, start);
  // Not every system lets the driver lock memory that it did not map.
  if (!pinned->is_pinned(start)) {
    pinned = nullptr;
    const std::optional<Address> whole = allocate_pinned(device, size);
    return whole ? std::vector<Range>{{*whole, size}} : std::vector<Range>();
  }
  newest_parts_ = pinned;
  const std::lock_guard lock(parts_mutex_);
  std::vector<Range> parts;
  for (std::size_t index = 0; index < pinned->parts().part_count(); ++index) {
    parts_.emplace(parts.emplace_back(pinned->parts().part(index)).start, pinned);
  }
  return parts;
}

void CudaDriver::finish_pinning(DeviceId device, Range memory) {
  std::unique_lock lock(parts_mutex_);
  const auto next = parts_.upper_bound(memory.start);
  if (next == parts_.begin()) return;
  const std::shared_ptr<PinnedParts> pinned = std::prev(next)->second;
  lock.unlock();
  if (!pinned->parts().memory().contains(memory)) return;
  pinned->pin_through(*Scope(*this, device), memory.end() - 1);
}

void CudaDriver::free_pinned(DeviceId device, Address start) {
  const Scope cuda(*this, device);
  std::unique_lock lock(parts_mutex_);
  const auto part = parts_.extract(start);
  lock.unlock();
  auto* const pointer = reinterpret_cast<void*>(start);
  if (!part) {
    cuda->check(cuda->cuMemFreeHost(pointer), "cuMemFreeHost");
  } else if (part.mapped()->is_pinned(start)) {
    cuda->check(cuda->cuMemHostUnregister(pointer), "cuMemHostUnregister");
  }
}

}  // namespace keel
