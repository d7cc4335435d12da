#include "allocator/host/cpu_pool.h"

#include <exception>

#include "allocator/common/rounding.h"

namespace keel {
namespace {

constexpr std::size_t kCacheLine = 64;
/// A buffer serves a request that leaves at most one part in this many of it unused.
constexpr std::size_t kMaxUnusedShare = 4;

}  // namespace

void* CpuPool::allocate(std::size_t size) {
  // What could never be cached gains nothing by rounding.
  const std::size_t rounded = size > bound_ ? size : round_slightly(size, kCacheLine);
  if (void* data = reuse(rounded, size)) return data;
  void* data = nullptr;
  try {
    data = source_.allocate(rounded);
  } catch (const std::exception&) {
    release_cached();
    data = source_.allocate(rounded);
  }
  const std::lock_guard lock(mutex_);
  statistics_.take(size_class(rounded), rounded);
  ++statistics_.totals.maps;
  return admit({data, rounded, size});
}

bool CpuPool::free(void* data, bool cache) {
  std::unique_lock lock(mutex_);
  const auto found = live_.extract(data);
  if (!found) return false;
  const Buffer buffer = found.mapped();
  statistics_.count_freed(size_class(buffer.size), buffer.requested, buffer.size);
  statistics_.count_reusable(size_class(buffer.size), buffer.size);
  if (cache && buffer.size <= bound_) {
    idle_by_size_.emplace(buffer.size, idle_.insert(idle_.end(), buffer));
    shrink_to(bound_, lock);
  } else {
    give_back(buffer, lock);
  }
  return true;
}

bool CpuPool::owns(void* data) const {
  const std::lock_guard lock(mutex_);
  return live_.contains(data);
}

void CpuPool::release_cached() {
  std::unique_lock lock(mutex_);
  shrink_to(0, lock);
}

Statistics CpuPool::statistics() const {
  const std::lock_guard lock(mutex_);
  return statistics_;
}

/// Of the best size, the newest, which may still be in the processor's cache.
void* CpuPool::reuse(std::size_t size, std::size_t requested) {
  const std::lock_guard lock(mutex_);
  const auto fit = idle_by_size_.lower_bound(size);
  if (fit == idle_by_size_.end() || fit->first - size > fit->first / kMaxUnusedShare)
    return nullptr;
  const Buffer buffer = take_idle(std::prev(idle_by_size_.upper_bound(fit->first)));
  return admit({buffer.data, buffer.size, requested});
}

void* CpuPool::admit(Buffer buffer) {
  live_.emplace(buffer.data, buffer);
  statistics_.count_allocated(size_class(buffer.size), buffer.requested, buffer.size);
  return buffer.data;
}

CpuPool::Buffer CpuPool::take_idle(BySize::iterator entry) {
  const Buffer buffer = *entry->second;
  idle_.erase(entry->second);
  idle_by_size_.erase(entry);
  return buffer;
}

void CpuPool::shrink_to(std::size_t bytes, std::unique_lock<std::mutex>& lock) {
  while (statistics_.reserved_bytes.current() - statistics_.active_bytes.current() > bytes) {
    give_back(take_idle(idle_by_size_.lower_bound(idle_.front().size)), lock);
  }
}

/// Unlocks meanwhile, since unmapping a large buffer takes milliseconds.
void CpuPool::give_back(const Buffer& buffer, std::unique_lock<std::mutex>& lock) {
  statistics_.give_back(size_class(buffer.size), buffer.size);
  ++statistics_.totals.unmaps;
  lock.unlock();
  source_.free(buffer.data);
  lock.lock();
}

}  // namespace keel
