#include "allocator/segment/bucket_pool.h"

#include <algorithm>

namespace keel {

Pool::Factory BucketPool::factory() {
  return [](const Context& context) { return std::make_unique<BucketPool>(context, PoolId()); };
}

std::unique_ptr<Pool> BucketPool::make_private(PoolId id) {
  return std::make_unique<BucketPool>(context(), id);
}

Allocation BucketPool::reuse(std::size_t size, StreamIndex stream) {
  const auto bucket = buckets_.find({stream, round_up(size, unit_)});
  return bucket != buckets_.end() ? claim_end(*bucket->second.back(), size) : Allocation();
}

Allocation BucketPool::reuse_idle(std::size_t size, StreamIndex stream) {
  if (const Allocation block = reuse(size, stream)) return block;
  // What a stream freed first is the first to pass its fence.
  std::vector<OwnedSegment*> oldest;
  for (StreamIndex other = 0; other < context().fences.stream_count(); ++other) {
    const auto bucket = buckets_.find({other, round_up(size, unit_)});
    if (bucket != buckets_.end()) oldest.push_back(bucket->second.front());
  }
  OwnedSegment* segment = take_from_other_stream(stream, std::move(oldest));
  return segment != nullptr ? claim_end(*segment, size) : Allocation();
}

/// Where the larger segments can be given back instead, that causes no fragmentation.
Allocation BucketPool::reuse_any(std::size_t size, StreamIndex stream) {
  if (!is_private() && !context().fences.may_be_capturing()) return {};
  const auto bucket = buckets_.lower_bound({stream, size});
  if (bucket == buckets_.end() || bucket->first.first != stream) return {};
  return claim_end(*bucket->second.back(), size);
}

Allocation BucketPool::claim_in(OwnedSegment& segment, Range block) {
  withdraw(segment);
  return occupy(segment, block);
}

bool BucketPool::prepare_claim(Range block, StreamIndex stream) {
  const OwnedSegment* segment = segment_with(block, stream);
  return segment != nullptr && segment->used == 0 && block.end() == segment->addresses.end();
}

void BucketPool::free(Range block, Epoch epoch) {
  OwnedSegment& segment = segment_at(block.start);
  vacate(segment, block.size, epoch);
  offer(segment);
}

void BucketPool::offer(OwnedSegment& unused) { buckets_[key_of(unused)].push_back(&unused); }

void BucketPool::withdraw(const OwnedSegment& unused) {
  const auto bucket = buckets_.find(key_of(unused));
  std::list<OwnedSegment*>& segments = bucket->second;
  if (segments.front() == &unused) {
    segments.pop_front();
  } else {
    segments.erase(std::prev(std::find(segments.rbegin(), segments.rend(), &unused).base()));
  }
  if (segments.empty()) buckets_.erase(bucket);
}

}  // namespace keel
