#pragma once

#include <memory>
#include <mutex>

#include "runtime/cuda/cuda_driver.h"
#include "runtime/resident_pages.h"

namespace keel {

/// Host memory that is pinned part by part, from its start, as copies come to need it. So the GPU
/// fills one part while the next is being pinned. Any thread may call it.
///
/// Nearly all of cuMemHostAlloc's time goes to page faults, which it takes one by one under the
/// driver's lock. Here threads take them side by side, on huge pages where the system has those.
class PinnedParts {
 public:
  /// `pages` are `size` bytes from `map_pages`.
  PinnedParts(std::shared_ptr<void> pages, std::size_t size);

  const PageFaulter& parts() const { return faulter_; }
  /// Makes the memory up to and including `last` ready for use. If the driver refuses a part, that
  /// and the later ones stay pageable, which only slows their copies.
  void pin_through(const DriverApi& cuda, Address last);
  bool is_pinned(Address address) const;
  void wait_until_resident();

 private:
  const std::shared_ptr<void> pages_;
  mutable std::mutex mutex_;
  PageFaulter faulter_;
  std::size_t ready_count_ = 0;
  Address pinned_end_;
};

}  // namespace keel
