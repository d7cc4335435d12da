#include "allocator/segment/segment_pool.h"

#include <algorithm>
#include <iterator>

namespace keel {
namespace {

// PyTorch's sizes, which a pool's own allocator may count on.
constexpr std::size_t kGranule = 2_MiB;
constexpr std::size_t kMediumSegment = 20_MiB;

}  // namespace

std::size_t SegmentPool::segment_size(std::size_t block_size) const {
  const bool medium = size_class(block_size) == SizeClass::large && block_size < kMediumSegment / 2;
  return medium ? kMediumSegment : round_up(block_size, kGranule);
}

Pool::Factory SegmentPool::factory() {
  return [](const Context& context) {
    return std::make_unique<SegmentPool>(
        context, PoolId(), Source::of_driver(context.driver, context.device), Splitting::split);
  };
}

std::unique_ptr<Pool> SegmentPool::make_private(PoolId id) {
  return std::make_unique<SegmentPool>(context(), id, source(), splitting_);
}

Allocation SegmentPool::reuse(std::size_t size, StreamIndex stream) {
  const auto arena = arenas_.find({stream, size_class(size)});
  if (arena == arenas_.end()) return {};
  const std::optional<Address> fit = arena->second.best_fit(size);
  if (!fit) return {};
  const OwnedSegment& segment = segment_at(*fit);
  return segment.used > 0 || suits(segment, size) ? claim({*fit, size}) : Allocation();
}

Allocation SegmentPool::reuse_idle(std::size_t size, StreamIndex stream) {
  if (const Allocation block = reuse(size, stream)) return block;
  std::vector<OwnedSegment*> suitable;
  std::ranges::copy_if(unused(), std::back_inserter(suitable),
                       [&](const OwnedSegment* segment) { return suits(*segment, size); });
  const OwnedSegment* segment = take_from_other_stream(stream, std::move(suitable));
  return segment != nullptr ? claim({segment->addresses.start, size}) : Allocation();
}

Allocation SegmentPool::reuse_any(std::size_t size, StreamIndex stream) {
  for (const SizeClass kind : {SizeClass::small, SizeClass::large}) {
    if (const auto fit = arenas_[{stream, kind}].best_fit(size)) return claim({*fit, size});
  }
  return {};
}

Allocation SegmentPool::claim(Range block) {
  OwnedSegment& segment = segment_at(block.start);
  if (splitting_ == Splitting::no_split) block = segment.addresses;
  arena_of(segment).take(block);
  return occupy(segment, block);
}

bool SegmentPool::prepare_claim(Range block, StreamIndex stream) {
  const OwnedSegment* segment = segment_with(block, stream);
  if (segment == nullptr) return false;
  if (splitting_ == Splitting::no_split && block.start != segment->addresses.start) return false;
  return arena_of(*segment).is_free(block);
}

void SegmentPool::free(Range block, Epoch epoch) {
  OwnedSegment& segment = segment_at(block.start);
  if (splitting_ == Splitting::no_split) block = segment.addresses;
  arena_of(segment).give_back(block);
  vacate(segment, block.size, epoch);
}

/// A small block would pin a huge segment, which can neither go back nor serve another huge block.
/// In a private pool the segment stays either way.
bool SegmentPool::suits(const OwnedSegment& unused, std::size_t size) const {
  return unused.size_class == size_class(size) && unused.addresses.size >= size &&
         (is_private() || unused.addresses.size / 4 <= std::max(size, kMediumSegment));
}

}  // namespace keel
