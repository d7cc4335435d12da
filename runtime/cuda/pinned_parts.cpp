#include "runtime/cuda/pinned_parts.h"

#include <algorithm>
#include <thread>

#include "runtime/units.h"

namespace keel {
namespace {

constexpr std::size_t kPartSize = 16_MiB;
/// About this many fault pages in as fast as the driver, which takes one call at a time, locks
/// them.
constexpr std::size_t kMaxThreads = 14;

}  // namespace

PinnedParts::PinnedParts(std::shared_ptr<void> pages, std::size_t size)
    : pages_(std::move(pages)),
      faulter_({reinterpret_cast<Address>(pages_.get()), size}, kPartSize,
               std::clamp<std::size_t>(std::thread::hardware_concurrency(), 1, kMaxThreads)),
      pinned_end_(faulter_.memory().start) {}

void PinnedParts::pin_through(const DriverApi& cuda, Address last) {
  const std::lock_guard lock(mutex_);
  for (; ready_count_ <= (last - faulter_.memory().start) / kPartSize; ++ready_count_) {
    faulter_.wait_for(ready_count_);
    const Range part = faulter_.part(ready_count_);
    if (part.start == pinned_end_ &&
        cuda.cuMemHostRegister(reinterpret_cast<void*>(part.start), part.size,
                               CU_MEMHOSTREGISTER_PORTABLE) == CUDA_SUCCESS) {
      pinned_end_ = part.end();
    }
  }
}

bool PinnedParts::is_pinned(Address address) const {
  const std::lock_guard lock(mutex_);
  return address < pinned_end_;
}

void PinnedParts::wait_until_resident() { faulter_.wait_for_all(); }

}  // namespace keel
