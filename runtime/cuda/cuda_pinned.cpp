// CudaDriver's calls on page-locked host memory.
#include <sys/mman.h>

#include <algorithm>
#include <thread>

#include "runtime/cuda/cuda_driver.h"
#include "runtime/host_memory.h"
#include "runtime/resident_pages.h"
#include "runtime/units.h"

namespace keel {
namespace {

/// For less, asking how much the host has would take longer than the allocation.
constexpr std::size_t kWorthAsking = 64_MiB;
constexpr std::size_t kPartSize = 16_MiB;
constexpr std::size_t kHugePage = 2_MiB;
/// About this many fault pages in as fast as the driver, which takes one call at a time, locks
/// them.
constexpr std::size_t kMaxThreads = 14;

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

/// Nearly all of cuMemHostAlloc's time goes to page faults, which it takes one by one under the
/// driver's lock. Here threads take them side by side, on huge pages where the system has those.
std::vector<Range> CudaDriver::allocate_pinned_in_parts(DeviceId device, std::size_t size) {
  const Scope cuda(*this, device);
  std::shared_ptr<void> pages = host_may_have(size) ? map_pages(size, kHugePage) : nullptr;
  if (!pages) return {};
  madvise(pages.get(), size, MADV_DONTFORK);  // A fork would copy every locked page.

  std::vector<Range> parts;
  CUresult result = CUDA_SUCCESS;
  fault_in_parts({reinterpret_cast<Address>(pages.get()), size}, kPartSize,
                 std::clamp<std::size_t>(std::thread::hardware_concurrency(), 1, kMaxThreads),
                 [&](Range part) {
                   result = cuda->cuMemHostRegister(reinterpret_cast<void*>(part.start), part.size,
                                                    CU_MEMHOSTREGISTER_PORTABLE);
                   if (result == CUDA_SUCCESS) parts.push_back(part);
                   return result == CUDA_SUCCESS;
                 });
  if (result != CUDA_SUCCESS) {
    for (const Range& part : parts) cuda->cuMemHostUnregister(reinterpret_cast<void*>(part.start));
    pages = nullptr;
    // Not every system lets the driver lock memory that it did not map.
    const std::optional<Address> start = allocate_pinned(device, size);
    return start ? std::vector<Range>{{*start, size}} : std::vector<Range>();
  }
  const std::lock_guard lock(registered_mutex_);
  for (const Range& part : parts) registered_.emplace(part.start, pages);
  return parts;
}

void CudaDriver::free_pinned(DeviceId device, Address start) {
  const Scope cuda(*this, device);
  std::unique_lock lock(registered_mutex_);
  const auto registered = registered_.extract(start);
  lock.unlock();
  auto* const pointer = reinterpret_cast<void*>(start);
  if (registered) {
    cuda->check(cuda->cuMemHostUnregister(pointer), "cuMemHostUnregister");
  } else {
    cuda->check(cuda->cuMemFreeHost(pointer), "cuMemFreeHost");
  }
}

}  // namespace keel
