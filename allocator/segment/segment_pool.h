#pragma once

#include <map>
#include <utility>

#include "allocator/common/segment_ranges.h"
#include "allocator/segment/segment_owner.h"

namespace keel {

/// Blocks cut from segments of PyTorch's sizes, by best fit.
class SegmentPool final : public SegmentOwner {
 public:
  enum class Splitting {
    split,     ///< A segment holds as many blocks as fit.
    no_split,  ///< The same segments, but each holds one block.
  };

  SegmentPool(const Context& context, PoolId id, Source source, Splitting splitting)
      : SegmentOwner(context, id, std::move(source)), splitting_(splitting) {}
  static Factory factory();

  std::unique_ptr<Pool> make_private(PoolId id) override;
  Allocation reuse(std::size_t size, StreamIndex stream) override;
  Allocation reuse_idle(std::size_t size, StreamIndex stream) override;
  Allocation reuse_any(std::size_t size, StreamIndex stream) override;
  Allocation claim(Range block) override;
  bool prepare_claim(Range block, StreamIndex stream) override;
  void free(Range block, Epoch epoch) override;

 private:
  std::size_t segment_size(std::size_t block_size) const override;
  void offer(OwnedSegment& unused) override { arena_of(unused).add_segment(unused.addresses); }
  void withdraw(const OwnedSegment& unused) override {
    arena_of(unused).remove_segment(unused.addresses);
  }

  bool suits(const OwnedSegment& unused, std::size_t size) const;
  SegmentRanges& arena_of(const OwnedSegment& segment) {
    return arenas_[{segment.fence.owner, segment.size_class}];
  }

  const Splitting splitting_;
  std::map<std::pair<StreamIndex, SizeClass>, SegmentRanges> arenas_;
};

}  // namespace keel
