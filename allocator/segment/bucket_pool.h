#pragma once

#include <list>
#include <map>
#include <utility>

#include "allocator/segment/segment_owner.h"

namespace keel {

/// Each block ends a segment of its own, which then serves blocks that need just that size: the one
/// freed last goes first.
class BucketPool : public SegmentOwner {
 public:
  BucketPool(const Context& context, PoolId id)
      : BucketPool(context, id, Source::of_driver(context.driver, context.device), kAlignment) {}
  static Factory factory();

  std::unique_ptr<Pool> make_private(PoolId id) override;
  Placed reuse(std::size_t size, StreamIndex stream) override;
  Placed adopt(std::size_t size, StreamIndex stream) override;
  Placed scavenge(std::size_t size, StreamIndex stream) override;
  Placed allocate(std::size_t size, StreamIndex stream, std::size_t allowance) override;
  Placed claim(Range block) override { return claim_in(piece_at(block.start), block); }
  bool prepare_claim(Range block, StreamIndex stream) override;
  void free(Range block, Epoch epoch) override;

 protected:
  /// Segments are multiples of `unit`.
  BucketPool(const Context& context, PoolId id, Source source, std::size_t unit)
      : SegmentOwner(context, id, std::move(source)), unit_(unit) {}

  void withdraw(const Piece& unused) override;

 private:
  using Key = std::pair<StreamIndex, std::size_t>;

  static Key key_of(const Piece& piece) { return {piece.fence.owner, piece.addresses.size}; }
  Placed claim_in(Piece& piece, Range block);
  Placed claim_end(Piece& piece, std::size_t size) {
    return claim_in(piece, {piece.addresses.end() - size, size});
  }
  void offer(Piece& unused) override;

  const std::size_t unit_;
  std::map<Key, std::list<Piece*>> buckets_;  ///< None is empty. Oldest first.
};

}  // namespace keel
