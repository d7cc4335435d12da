#pragma once

#include <map>
#include <utility>
#include <vector>

#include "allocator/segment_owner.h"

namespace keel {

/// Each block is a segment of the driver's, which then serves blocks of just that size: the one
/// freed last goes first.
class BucketPool final : public SegmentOwner {
 public:
  BucketPool(const Context& context, PoolId id)
      : SegmentOwner(context, id, Source::of_driver(context.driver, context.device)) {}
  static Factory factory();

  std::unique_ptr<Pool> make_private(PoolId id) override;
  Placed reuse(std::size_t size, StreamIndex stream) override;
  Placed adopt(std::size_t size, StreamIndex stream) override;
  Placed scavenge(std::size_t size, StreamIndex stream) override;
  Placed allocate(std::size_t size, StreamIndex stream, std::size_t allowance) override;
  Placed claim(Range block) override;
  void free(Range block, Epoch epoch) override;

 private:
  using Key = std::pair<StreamIndex, std::size_t>;

  static Key key_of(const Piece& piece) { return {piece.fence.owner, piece.addresses.size}; }
  void offer(const Piece& unused) override;
  void withdraw(const Piece& unused) override;

  std::map<Key, std::vector<Address>> buckets_;  ///< None is empty.
};

}  // namespace keel
