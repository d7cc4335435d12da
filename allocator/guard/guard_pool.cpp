#include "allocator/guard/guard_pool.h"

#include <algorithm>

namespace keel {

GuardPool::GuardPool(const Context& context, PoolId id,
                     const std::shared_ptr<GuardedMemory>& memory)
    : BucketPool(context, id,
                 {[memory](std::size_t size, Stream) { return memory->map(size); },
                  [memory](Address start) { memory->unmap(start); }},
                 memory->granularity()),
      memory_(memory) {}

Pool::Factory GuardPool::factory(const GuardedMemory::OnOverwrite& on_overwrite) {
  return [on_overwrite](const Context& context) {
    return std::make_unique<GuardPool>(
        context, PoolId(),
        std::make_shared<GuardedMemory>(context.driver, context.device, on_overwrite));
  };
}

std::unique_ptr<Pool> GuardPool::make_private(PoolId id) {
  return std::make_unique<GuardPool>(context(), id, memory_);
}

Allocation GuardPool::reuse_any(std::size_t size, StreamIndex stream) {
  return is_private() ? BucketPool::reuse_any(size, stream) : Allocation();
}

void GuardPool::free(Range block, Epoch epoch) {
  if (is_private()) return BucketPool::free(block, epoch);
  peak_in_use_ = std::max(peak_in_use_, reserved_bytes() - unused_bytes());
  OwnedSegment& segment = segment_at(block.start);
  vacate(segment, block.size, epoch);
  freed_.insert(segment.addresses.start);
}

SegmentCalls GuardPool::finish_frees() {
  SegmentCalls calls;
  if (unused_bytes() > std::max(kMinKeptBytes, peak_in_use_)) calls = release_cached();
  // A copy, since a segment that is released or relocated leaves the set.
  for (const Address start : std::set(freed_)) {
    const OwnedSegment& segment = segment_at(start);
    if (segment.addresses.size > kMaxKeptSize) {
      std::ranges::move(release_cached_at(start), std::back_inserter(calls));
    } else if (context().fences.completed(std::nullopt).admits(segment.fence)) {
      calls.push_back(relocate(start, [this, start] { return memory_->move(start); }));
    }
  }
  return calls;
}

void GuardPool::withdraw(const OwnedSegment& unused) {
  if (freed_.erase(unused.addresses.start) == 0) BucketPool::withdraw(unused);
}

void GuardPool::note_request(Range requested) {
  if (!is_private()) memory_->watch(requested, context().history.stack_of_block(requested.start));
}

Backing GuardPool::backing(Range block) const {
  const Range addresses = segment_at(block.start).addresses;
  return {addresses, {memory_->page_at(addresses.start)}};
}

}  // namespace keel
