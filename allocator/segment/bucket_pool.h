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
  Allocation reuse(std::size_t size, StreamIndex stream) override;
  Allocation reuse_idle(std::size_t size, StreamIndex stream) override;
  Allocation reuse_any(std::size_t size, StreamIndex stream) override;
  Allocation claim(Range block) override { return claim_in(segment_at(block.start), block); }
  bool prepare_claim(Range block, StreamIndex stream) override;
  void free(Range block, Epoch epoch) override;

 protected:
  /// Segments are multiples of `unit`.
  BucketPool(const Context& context, PoolId id, Source source, std::size_t unit)
      : SegmentOwner(context, id, std::move(source)), unit_(unit) {}

  void withdraw(const OwnedSegment& unused) override;

 private:
  using Key = std::pair<StreamIndex, std::size_t>;

  static Key key_of(const OwnedSegment& segment) {
    return {segment.fence.owner, segment.addresses.size};
  }
  Allocation claim_in(OwnedSegment& segment, Range block);
  Allocation claim_end(OwnedSegment& segment, std::size_t size) {
    return claim_in(segment, {segment.addresses.end() - size, size});
  }
  std::size_t segment_size(std::size_t block_size) const override {
    return round_up(block_size, unit_);
  }
  void offer(OwnedSegment& unused) override;

  const std::size_t unit_;
  std::map<Key, std::list<OwnedSegment*>> buckets_;  ///< None is empty. Oldest first.
};

}  // namespace keel
