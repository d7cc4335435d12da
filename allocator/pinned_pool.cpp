#include "allocator/pinned_pool.h"

#include <algorithm>
#include <utility>

#include "allocator/rounding.h"
#include "runtime/errors.h"

namespace keel {
namespace {

/// Beyond any machine's memory, and far from overflowing when it is rounded.
constexpr std::size_t kLargestPinned = std::size_t{1} << 46U;

}  // namespace

void PinnedPool::Times::add(std::chrono::nanoseconds time) {
  const auto rounded = std::chrono::duration_cast<std::chrono::microseconds>(time);
  total += rounded;
  longest = std::max(longest, rounded);
  shortest = shortest.count() == 0 ? rounded : std::min(shortest, rounded);
  ++count;
}

Address PinnedPool::allocate(std::size_t size, const std::function<DeviceId()>& device) {
  if (size == 0) return 0;
  if (size <= kLargestPinned) {
    if (const Address block = reuse(size)) return block;
    catch_up();
    if (const Address block = reuse(size)) return block;
    if (const Address block = grow(size, device())) return block;
    wait_for_copies();
    if (const Address block = reuse(size)) return block;
    release_cached();
    if (const Address block = grow(size, device())) return block;
  }
  const Statistics now = figures().memory;
  throw OutOfMemory("CUDA out of memory. Tried to allocate ", format_bytes(size),
                    " of pinned host memory. Keel has pinned ",
                    format_bytes(now.reserved_bytes.current()), ", of which ",
                    format_bytes(now.active_bytes.current()), " is in use.");
}

bool PinnedPool::free(Address block) {
  std::unique_lock lock(mutex_);
  const auto found = live_.extract(block);
  if (!found) return false;
  const Block& freed = found.mapped();
  const std::size_t size = round_up(freed.requested, kAlignment);
  figures_.memory.count_freed(size_class(size), freed.requested, size);
  lock.unlock();
  for (const Stream stream : freed.streams) release_after({stream, freed.tenure});
  return true;
}

bool PinnedPool::record_stream(Address inside, Stream stream) {
  const bool capturing = driver_.is_capturing(stream);
  std::unique_lock lock(mutex_);
  const auto after = live_.upper_bound(inside);
  if (after == live_.begin()) return false;
  auto& [start, block] = *std::prev(after);
  if (inside >= start + block.requested) return false;
  if (capturing) {
    captured_.push_back(block.tenure);
    return true;
  }
  if (std::ranges::find(block.streams, stream) == block.streams.end()) {
    block.streams.push_back(stream);
    devices_.insert(stream.device);
  }
  return true;
}

void PinnedPool::catch_up() {
  std::unique_lock lock(mutex_);
  if (figures_.memory.active_blocks.current() == live_.size()) return;
  std::vector<Use> postponed = std::exchange(postponed_, {});
  lock.unlock();
  for (Use& use : postponed) release_after(std::move(use));
  for (const DeviceId device : devices()) hooks_.events(device).poll();
}

void PinnedPool::release_cached(std::optional<Address> only) {
  wait_for_copies();
  release_unused([&](const PinnedSegments::Segment& segment) {
    return !only || segment.addresses.overlaps({*only, 1});
  });
  const std::lock_guard lock(mutex_);
  if (!only) peak_need_ = figures_.memory.active_bytes.current();
}

PinnedPool::Figures PinnedPool::figures() const {
  const std::lock_guard lock(mutex_);
  return figures_;
}

void PinnedPool::reset_peaks() {
  const std::lock_guard lock(mutex_);
  figures_.memory.reset_peaks();
  for (Times* times : {&figures_.allocating, &figures_.freeing})
    times->longest = times->shortest = {};
}

void PinnedPool::reset_totals() {
  const std::lock_guard lock(mutex_);
  figures_.memory.reset_totals();
  for (Times* times : {&figures_.allocating, &figures_.freeing}) {
    *times = {{}, times->longest, times->shortest, 0};
  }
}

Address PinnedPool::reuse(std::size_t requested) {
  const std::lock_guard lock(mutex_);
  return place(requested);
}

Address PinnedPool::grow(std::size_t requested, DeviceId device) {
  const std::size_t size = round_up(requested, kAlignment);
  const std::size_t segment_size = PinnedSegments::size_for(size);
  EventManager& events = hooks_.events(device);
  const Driver::Time began = driver_.now();
  const std::optional<Address> start = driver_.allocate_pinned(device, segment_size);
  const auto took = driver_.now() - began;
  if (!start) return 0;

  std::unique_lock lock(mutex_);
  figures_.allocating.add(took);
  segments_.add({{*start, segment_size}, size_class(size), device});
  devices_.insert(device);
  const Address block = place(requested);
  if (!holds_too_much()) return block;
  lock.unlock();
  // Giving a segment back waits for the card, which the caller must not.
  events.retire(Tenure(this, [](PinnedPool* pool) {
    try {
      pool->release_unused([pool](const auto&) { return pool->holds_too_much(); });
    } catch (const Error&) {
      // If the card is lost, the program's next launch will say so.
    }
  }));
  return block;
}

/// The caller holds the lock.
Address PinnedPool::place(std::size_t requested) {
  const std::size_t size = round_up(requested, kAlignment);
  const std::optional<Address> start = segments_.allocate(size);
  if (!start) return 0;
  figures_.memory.count_allocated(size_class(size), requested, size);
  peak_need_ = std::max(peak_need_, figures_.memory.active_bytes.current());
  const Tenure tenure(this, [block = Range{*start, size}](PinnedPool* pool) {
    const std::lock_guard lock(pool->mutex_);
    pool->segments_.free(block);
    pool->figures_.memory.count_reusable(size_class(block.size), block.size);
  });
  live_[*start] = {requested, tenure, {}};
  return *start;
}

void PinnedPool::release_after(Use use) {
  try {
    EventManager& events = hooks_.events(use.stream.device);
    EventManager::Mark mark = events.mark(use.stream);
    return events.enqueue(std::move(mark), std::move(use.tenure));
  } catch (const Error&) {
    // A free cannot fail. The stream is capturing, or the card is lost.
  }
  const std::lock_guard lock(mutex_);
  postponed_.push_back(std::move(use));
}

void PinnedPool::wait_for_copies() {
  catch_up();
  const bool waiting = figures().memory.any_block_waits();
  for (const DeviceId device : devices()) {
    if (waiting) hooks_.events(device).wait_for_entries();
    hooks_.events(device).flush();
  }
}

std::set<DeviceId> PinnedPool::devices() const {
  const std::lock_guard lock(mutex_);
  return devices_;
}

/// The caller holds the lock.
bool PinnedPool::holds_too_much() const {
  return figures_.memory.reserved_bytes.current() > peak_need_ + peak_need_ / 2 + kSlack;
}

/// `wanted` is asked under the lock, about the smallest first.
void PinnedPool::release_unused(const std::function<bool(const PinnedSegments::Segment&)>& wanted) {
  std::unique_lock listing(mutex_);
  const std::vector<PinnedSegments::Segment> unused = segments_.unused();
  listing.unlock();
  for (const PinnedSegments::Segment& segment : unused) {
    hooks_.unless_capturing(segment.device, [&] {
      std::unique_lock lock(mutex_);
      if (!wanted(segment) || !segments_.remove(segment.addresses.start)) return;
      lock.unlock();
      const Driver::Time began = driver_.now();
      driver_.free_pinned(segment.device, segment.addresses.start);
      const auto took = driver_.now() - began;
      lock.lock();
      figures_.freeing.add(took);
    });
  }
}

}  // namespace keel
