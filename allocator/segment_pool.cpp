#include "allocator/segment_pool.h"

#include <algorithm>
#include <exception>

namespace keel {
namespace {

// PyTorch's sizes, which a pool's own allocator may count on.
constexpr std::size_t kGranule = 2_MiB;
constexpr std::size_t kMediumSegment = 20_MiB;

}  // namespace

SegmentPool::Source SegmentPool::Source::of_driver(Driver& driver, DeviceId device) {
  return {
      [&driver, device](std::size_t size, Stream) { return driver.allocate_segment(device, size); },
      [&driver, device](Address start) { driver.free_segment(device, start); }};
}

SegmentPool::SegmentPool(const Context& context, PoolId id, Source source, Cutting cutting)
    : Pool(id), context_(context), source_(std::move(source)), cutting_(cutting) {}

SegmentPool::~SegmentPool() {
  for (const auto& [start, piece] : pieces_) source_.free(start);
}

Pool::Factory SegmentPool::factory() {
  return [](const Context& context) {
    return std::make_unique<SegmentPool>(
        context, PoolId(), Source::of_driver(context.driver, context.device), Cutting::shared);
  };
}

std::unique_ptr<Pool> SegmentPool::make_private(PoolId id) {
  return std::make_unique<SegmentPool>(context_, id, source_, cutting_);
}

Placed SegmentPool::reuse(std::size_t size, StreamIndex stream) {
  const auto lane = lanes_.find({stream, size_class(size)});
  if (lane == lanes_.end() || cutting_ == Cutting::exact) return {};
  const std::optional<Range> fit = lane->second.best_fit(size);
  if (!fit) return {};
  Piece& piece = piece_at_offset(fit->start);
  if (piece.used == 0 && !suits(piece, size)) return {};
  return cut(piece, fit->start - piece.offset, size);
}

Placed SegmentPool::adopt(std::size_t size, StreamIndex stream) {
  if (const Placed block = reuse(size, stream)) return block;
  if (is_private() || cutting_ == Cutting::exact) return {};
  std::vector<Piece*> suitable;
  for (auto& [start, piece] : pieces_) {
    if (piece.used == 0 && suits(piece, size)) suitable.push_back(&piece);
  }
  if (suitable.empty()) return {};
  context_.fences.advance();
  const StreamFences::Horizon horizon = context_.fences.horizon(stream);
  std::erase_if(suitable, [&](const Piece* piece) { return !horizon.admits(piece->fence); });
  if (suitable.empty()) return {};

  Piece* best = std::ranges::min(suitable, {}, [](Piece* piece) { return piece->addresses.size; });
  lane_of(*best).remove({best->offset, best->addresses.size});
  best->fence = {stream, context_.fences.epoch()};
  lane_of(*best).add({best->offset, best->addresses.size});
  return cut(*best, 0, size);
}

Placed SegmentPool::scavenge(std::size_t size, StreamIndex stream) {
  for (const SizeClass kind : {SizeClass::small, SizeClass::large}) {
    if (const std::optional<Range> fit = lanes_[{stream, kind}].best_fit(size)) {
      Piece& piece = piece_at_offset(fit->start);
      return cut(piece, fit->start - piece.offset, size);
    }
  }
  return {};
}

Placed SegmentPool::allocate(std::size_t size, StreamIndex stream, std::size_t allowance) {
  if (const Placed block = adopt(size, stream)) return block;
  Piece* piece = create(size, stream, allowance);
  if (piece == nullptr) return {};
  lane_of(*piece).add({piece->offset, piece->addresses.size});
  return cut(*piece, 0, size);
}

Placed SegmentPool::claim(Range block) {
  Piece& piece = piece_at(block.start);
  return cut(piece, block.start - piece.addresses.start, block.size);
}

void SegmentPool::free(Range block, Epoch epoch) {
  Piece& piece = piece_at(block.start);
  if (cutting_ != Cutting::shared) block = piece.addresses;
  lane_of(piece).add({piece.offset + (block.start - piece.addresses.start), block.size});
  set_used(piece, piece.used - block.size);
  piece.fence.epoch = std::max(piece.fence.epoch, epoch);
}

void SegmentPool::count_awaiting(StreamIndex stream, std::span<std::size_t> by_owner) const {
  if (is_private()) return;
  const StreamFences::Horizon horizon = context_.fences.horizon(stream);
  for (const auto& [start, piece] : pieces_) {
    if (piece.used > 0 || horizon.admits(piece.fence)) continue;
    by_owner[piece.fence.owner] += piece.addresses.size;
  }
}

bool SegmentPool::has_cached() const {
  return std::ranges::any_of(pieces_, [](const auto& item) { return item.second.used == 0; });
}

void SegmentPool::release_cached() {
  if (context_.fences.may_be_capturing()) return;
  const StreamFences::Horizon passed = context_.fences.horizon(std::nullopt);
  std::vector<Address> unused;
  for (const auto& [start, piece] : pieces_) {
    if (piece.used == 0 && passed.admits(piece.fence)) unused.push_back(start);
  }
  for (const Address start : unused) {
    const Piece piece = pieces_.extract(start).mapped();
    by_offset_.erase(piece.offset);
    lane_of(piece).remove({piece.offset, piece.addresses.size});
    held_ -= piece.addresses.size;
    context_.statistics.give_back(piece.size_class, piece.addresses.size);
    ++context_.statistics.totals.unmaps;
    note(History::Action::segment_freed, piece);
  }
  const Unlocked unlocked(context_.mutex);
  std::exception_ptr failure;
  for (const Address start : unused) {
    try {
      source_.free(start);
    } catch (...) {
      failure = std::current_exception();  // It must not cost the other segments too.
    }
  }
  if (failure) std::rethrow_exception(failure);
}

std::vector<Segment> SegmentPool::segments() const {
  std::vector<Segment> all;
  all.reserve(pieces_.size());
  for (const auto& [start, piece] : pieces_) {
    all.push_back({piece.addresses, context_.fences.stream(piece.fence.owner).id, piece.size_class,
                   piece.serial});
  }
  return all;
}

std::size_t SegmentPool::segment_size(std::size_t block_size) const {
  if (cutting_ == Cutting::exact) return block_size;
  const bool medium = size_class(block_size) == SizeClass::large && block_size < kMediumSegment / 2;
  return medium ? kMediumSegment : round_up(block_size, kGranule);
}

/// A small block would pin a huge segment, which can neither go back nor serve another huge block.
/// In a private pool the segment stays either way.
bool SegmentPool::suits(const Piece& unused, std::size_t size) const {
  return unused.size_class == size_class(size) && unused.addresses.size >= size &&
         (is_private() || unused.addresses.size / 4 <= std::max(size, kMediumSegment));
}

SegmentPool::Piece* SegmentPool::create(std::size_t size, StreamIndex stream,
                                        std::size_t allowance) {
  const std::size_t bytes = segment_size(size);
  if (bytes > allowance) return nullptr;
  const Stream owner = context_.fences.stream(stream);
  std::optional<Address> start;
  {
    const Statistics::Order order(context_.statistics, bytes);
    const Unlocked unlocked(context_.mutex);
    start = source_.allocate(bytes, owner);
  }
  if (!start) return nullptr;

  std::size_t offset = 0;
  if (!by_offset_.empty()) {
    const Piece& last = *by_offset_.rbegin()->second;
    offset = last.offset + last.addresses.size + kAlignment;
  }
  Piece& piece = pieces_[*start];
  piece = {{*start, bytes}, size_class(size), next_serial_++, {stream, 0}, 0, offset};
  by_offset_[offset] = &piece;
  held_ += bytes;
  context_.statistics.take(piece.size_class, bytes);
  ++context_.statistics.totals.maps;
  note(History::Action::segment_allocated, piece);
  return &piece;
}

Placed SegmentPool::cut(Piece& piece, std::size_t skip, std::size_t size) {
  if (cutting_ != Cutting::shared) size = piece.addresses.size;
  lane_of(piece).remove({piece.offset + skip, size});
  set_used(piece, piece.used + size);
  return {piece.addresses.start + skip, piece.size_class};
}

void SegmentPool::set_used(Piece& piece, std::size_t used) {
  context_.statistics.change_use(piece.size_class, piece.addresses.size,
                                 std::exchange(piece.used, used), used);
}

const SegmentPool::Piece& SegmentPool::piece_at(Address address) const {
  return std::prev(pieces_.upper_bound(address))->second;
}

SegmentPool::Piece& SegmentPool::piece_at(Address address) {
  return std::prev(pieces_.upper_bound(address))->second;
}

SegmentPool::Piece& SegmentPool::piece_at_offset(std::size_t offset) {
  return *std::prev(by_offset_.upper_bound(offset))->second;
}

void SegmentPool::note(History::Action action, const Piece& piece) {
  context_.history.note(action, piece.addresses.start, piece.addresses.size,
                        context_.fences.stream(piece.fence.owner).id, id());
}

}  // namespace keel
