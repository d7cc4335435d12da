#pragma once

#include <map>
#include <mutex>

#include "allocator/device/device_allocator.h"

namespace keel {

/// The bytes that each private pool of one device reserves, with their peaks and totals. A pool
/// that is gone stays listed, with nothing reserved. Any thread may call it.
///
/// It looks at the pools and is not told of their changes, so allocation pays nothing for it. A
/// pool grows while it has users and shrinks afterwards, so `update` has to be called as a user
/// leaves.
class PoolReservations {
 public:
  std::map<PoolId, Counters> update(DeviceAllocator& allocator);
  void reset_peaks(DeviceAllocator& allocator) { reset(allocator, &Counters::reset_peaks); }
  void reset_totals(DeviceAllocator& allocator) { reset(allocator, &Counters::reset_totals); }

 private:
  struct Entry {
    std::size_t reserved = 0;
    Counters bytes;

    void set(std::size_t now_reserved, const std::vector<Segment>& segments);
  };

  void reset(DeviceAllocator& allocator, void (Counters::*what)());

  std::mutex mutex_;
  std::map<PoolId, Entry> entries_;
};

}  // namespace keel
