#include "allocator/device/pool_reservations.h"

#include <set>

namespace keel {

std::map<PoolId, Counters> PoolReservations::update(DeviceAllocator& allocator) {
  const std::lock_guard lock(mutex_);
  std::set<PoolId> present;
  allocator.monitor().for_each_private_pool([&](const Pool& pool) {
    present.insert(pool.id());
    // Listing the segments is slow, and memory_allocated() comes here too.
    Entry& entry = entries_[pool.id()];
    if (const std::size_t reserved = pool.reserved_bytes(); reserved != entry.reserved)
      entry.set(reserved, pool.segments());
  });
  std::map<PoolId, Counters> reserved;
  for (auto& [pool, entry] : entries_) {
    if (!present.contains(pool)) entry.set(0, {});
    reserved[pool] = entry.bytes;
  }
  return reserved;
}

void PoolReservations::reset(DeviceAllocator& allocator, void (Counters::*what)()) {
  update(allocator);
  const std::lock_guard lock(mutex_);
  for (auto& [pool, entry] : entries_) (entry.bytes.*what)();
}

void PoolReservations::Entry::set(std::size_t now_reserved, const std::vector<Segment>& segments) {
  reserved = now_reserved;
  for (const SizeClass kind : {SizeClass::small, SizeClass::large}) {
    std::size_t now = 0;
    for (const Segment& segment : segments) {
      if (segment.size_class == kind) now += segment.addresses.size;
    }
    const auto before = static_cast<std::size_t>(bytes.of(kind).current);
    now >= before ? bytes.add(kind, now - before) : bytes.remove(kind, before - now);
  }
}

}  // namespace keel
