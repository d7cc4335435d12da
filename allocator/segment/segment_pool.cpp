#include "allocator/segment/segment_pool.h"

#include <algorithm>
#include <iterator>

namespace keel {
namespace {

// PyTorch's sizes, which a pool's own allocator may count on.
constexpr std::size_t kGranule = 2_MiB;
constexpr std::size_t kMediumSegment = 20_MiB;

std::size_t segment_size(std::size_t block_size) {
  const bool medium = size_class(block_size) == SizeClass::large && block_size < kMediumSegment / 2;
  return medium ? kMediumSegment : round_up(block_size, kGranule);
}

}  // namespace

Pool::Factory SegmentPool::factory() {
  return [](const Context& context) {
    return std::make_unique<SegmentPool>(
        context, PoolId(), Source::of_driver(context.driver, context.device), Cutting::shared);
  };
}

std::unique_ptr<Pool> SegmentPool::make_private(PoolId id) {
  return std::make_unique<SegmentPool>(context(), id, source(), cutting_);
}

Placed SegmentPool::reuse(std::size_t size, StreamIndex stream) {
  const auto lane = lanes_.find({stream, size_class(size)});
  if (lane == lanes_.end()) return {};
  const std::optional<Address> fit = lane->second.best_fit(size);
  if (!fit) return {};
  const Piece& piece = piece_at(*fit);
  return piece.used > 0 || suits(piece, size) ? claim({*fit, size}) : Placed();
}

Placed SegmentPool::adopt(std::size_t size, StreamIndex stream) {
  if (const Placed block = reuse(size, stream)) return block;
  std::vector<Piece*> suitable;
  std::ranges::copy_if(unused(), std::back_inserter(suitable),
                       [&](const Piece* piece) { return suits(*piece, size); });
  const Piece* piece = take_over(stream, std::move(suitable));
  return piece != nullptr ? claim({piece->addresses.start, size}) : Placed();
}

Placed SegmentPool::scavenge(std::size_t size, StreamIndex stream) {
  for (const SizeClass kind : {SizeClass::small, SizeClass::large}) {
    if (const auto fit = lanes_[{stream, kind}].best_fit(size)) return claim({*fit, size});
  }
  return {};
}

Placed SegmentPool::allocate(std::size_t size, StreamIndex stream, std::size_t allowance) {
  if (const Placed block = adopt(size, stream)) return block;
  const Piece* piece = create(segment_size(size), size_class(size), stream, allowance);
  return piece != nullptr ? claim({piece->addresses.start, size}) : Placed();
}

Placed SegmentPool::claim(Range block) {
  Piece& piece = piece_at(block.start);
  if (cutting_ == Cutting::alone) block = piece.addresses;
  lane_of(piece).take(block);
  return occupy(piece, block);
}

bool SegmentPool::prepare_claim(Range block, StreamIndex stream) {
  const Piece* piece = piece_with(block, stream);
  if (piece == nullptr) return false;
  if (cutting_ == Cutting::alone && block.start != piece->addresses.start) return false;
  return lane_of(*piece).is_free(block);
}

void SegmentPool::free(Range block, Epoch epoch) {
  Piece& piece = piece_at(block.start);
  if (cutting_ == Cutting::alone) block = piece.addresses;
  lane_of(piece).give_back(block);
  vacate(piece, block.size, epoch);
}

/// A small block would pin a huge segment, which can neither go back nor serve another huge block.
/// In a private pool the segment stays either way.
bool SegmentPool::suits(const Piece& unused, std::size_t size) const {
  return unused.size_class == size_class(size) && unused.addresses.size >= size &&
         (is_private() || unused.addresses.size / 4 <= std::max(size, kMediumSegment));
}

}  // namespace keel
