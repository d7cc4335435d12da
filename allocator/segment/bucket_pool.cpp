#include "allocator/segment/bucket_pool.h"

#include <algorithm>

namespace keel {

Pool::Factory BucketPool::factory() {
  return [](const Context& context) { return std::make_unique<BucketPool>(context, PoolId()); };
}

std::unique_ptr<Pool> BucketPool::make_private(PoolId id) {
  return std::make_unique<BucketPool>(context(), id);
}

Placed BucketPool::reuse(std::size_t size, StreamIndex stream) {
  const auto bucket = buckets_.find({stream, round_up(size, unit_)});
  return bucket != buckets_.end() ? claim_end(*bucket->second.back(), size) : Placed();
}

Placed BucketPool::adopt(std::size_t size, StreamIndex stream) {
  if (const Placed block = reuse(size, stream)) return block;
  // What a stream freed first is the first to pass its fence.
  std::vector<Piece*> oldest;
  for (StreamIndex other = 0; other < context().fences.stream_count(); ++other) {
    const auto bucket = buckets_.find({other, round_up(size, unit_)});
    if (bucket != buckets_.end()) oldest.push_back(bucket->second.front());
  }
  Piece* piece = take_over(stream, std::move(oldest));
  return piece != nullptr ? claim_end(*piece, size) : Placed();
}

/// Where the larger segments can be given back instead, that strands nothing.
Placed BucketPool::scavenge(std::size_t size, StreamIndex stream) {
  if (!is_private() && !context().fences.may_be_capturing()) return {};
  const auto bucket = buckets_.lower_bound({stream, size});
  if (bucket == buckets_.end() || bucket->first.first != stream) return {};
  return claim_end(*bucket->second.back(), size);
}

Placed BucketPool::allocate(std::size_t size, StreamIndex stream, std::size_t allowance) {
  if (const Placed block = adopt(size, stream)) return block;
  Piece* piece = create(round_up(size, unit_), size_class(size), stream, allowance);
  return piece != nullptr ? claim_end(*piece, size) : Placed();
}

Placed BucketPool::claim_in(Piece& piece, Range block) {
  withdraw(piece);
  return occupy(piece, block);
}

bool BucketPool::prepare_claim(Range block, StreamIndex stream) {
  const Piece* piece = piece_with(block, stream);
  return piece != nullptr && piece->used == 0 && block.end() == piece->addresses.end();
}

void BucketPool::free(Range block, Epoch epoch) {
  Piece& piece = piece_at(block.start);
  vacate(piece, block.size, epoch);
  offer(piece);
}

void BucketPool::offer(Piece& unused) { buckets_[key_of(unused)].push_back(&unused); }

void BucketPool::withdraw(const Piece& unused) {
  const auto bucket = buckets_.find(key_of(unused));
  std::list<Piece*>& pieces = bucket->second;
  if (pieces.front() == &unused) {
    pieces.pop_front();
  } else {
    pieces.erase(std::prev(std::find(pieces.rbegin(), pieces.rend(), &unused).base()));
  }
  if (pieces.empty()) buckets_.erase(bucket);
}

}  // namespace keel
