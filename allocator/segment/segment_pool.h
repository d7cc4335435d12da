#pragma once

#include <map>
#include <utility>

#include "allocator/common/segment_ranges.h"
#include "allocator/segment/segment_owner.h"

namespace keel {

/// Blocks cut from segments of PyTorch's sizes, by best fit.
class SegmentPool final : public SegmentOwner {
 public:
  enum class Cutting {
    shared,  ///< A segment holds as many blocks as fit.
    alone,   ///< The same segments, but each holds one block.
  };

  SegmentPool(const Context& context, PoolId id, Source source, Cutting cutting)
      : SegmentOwner(context, id, std::move(source)), cutting_(cutting) {}
  static Factory factory();

  std::unique_ptr<Pool> make_private(PoolId id) override;
  Placed reuse(std::size_t size, StreamIndex stream) override;
  Placed adopt(std::size_t size, StreamIndex stream) override;
  Placed scavenge(std::size_t size, StreamIndex stream) override;
  Placed allocate(std::size_t size, StreamIndex stream, std::size_t allowance) override;
  Placed claim(Range block) override;
  bool prepare_claim(Range block, StreamIndex stream) override;
  void free(Range block, Epoch epoch) override;

 private:
  void offer(Piece& unused) override { lane_of(unused).add_segment(unused.addresses); }
  void withdraw(const Piece& unused) override { lane_of(unused).remove_segment(unused.addresses); }

  bool suits(const Piece& unused, std::size_t size) const;
  SegmentRanges& lane_of(const Piece& piece) {
    return lanes_[{piece.fence.owner, piece.size_class}];
  }

  const Cutting cutting_;
  std::map<std::pair<StreamIndex, SizeClass>, SegmentRanges> lanes_;
};

}  // namespace keel
