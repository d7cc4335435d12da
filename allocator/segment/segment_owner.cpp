#include "allocator/segment/segment_owner.h"

#include <algorithm>
#include <exception>
#include <utility>

namespace keel {

SegmentOwner::Source SegmentOwner::Source::of_driver(Driver& driver, DeviceId device) {
  return {
      [&driver, device](std::size_t size, Stream) { return driver.allocate_segment(device, size); },
      [&driver, device](Address start) { driver.free_segment(device, start); }};
}

SegmentOwner::~SegmentOwner() {
  for (const auto& [start, piece] : pieces_) source_.free(start);
}

std::size_t SegmentOwner::awaiting_bytes(StreamIndex stream) const {
  if (is_private()) return 0;
  std::size_t bytes = 0;
  const StreamFences::Horizon horizon = context_.fences.horizon(stream);
  for (StreamIndex owner = 0; owner < unused_by_fence_.size(); ++owner) {
    const std::map<Epoch, std::size_t>& epochs = unused_by_fence_[owner];
    for (auto last = epochs.rbegin(); last != epochs.rend(); ++last) {
      if (horizon.admits({owner, last->first})) break;
      bytes += last->second;
    }
  }
  return bytes;
}

std::vector<Segment> SegmentOwner::segments() const {
  std::vector<Segment> all;
  all.reserve(pieces_.size());
  for (const auto& [start, piece] : pieces_) {
    all.push_back({piece.addresses, context_.fences.stream(piece.fence.owner).id, piece.size_class,
                   /*is_pages=*/false, piece.serial});
  }
  return all;
}

SegmentOwner::Piece* SegmentOwner::create(std::size_t size, SizeClass kind, StreamIndex stream,
                                          std::size_t allowance) {
  if (size > allowance) return nullptr;
  const Stream owner = context_.fences.stream(stream);
  std::optional<Address> start;
  {
    const Statistics::Order order(context_.statistics, size);
    const Unlocked unlocked(context_.mutex);
    start = source_.allocate(size, owner);
  }
  return start ? &add({*start, size}, kind, stream) : nullptr;
}

void SegmentOwner::relocate(Address start, const std::function<std::optional<Address>()>& move) {
  const Piece piece = remove(start);
  std::optional<Address> moved;
  {
    const Statistics::Order order(context_.statistics, piece.addresses.size);
    const Unlocked unlocked(context_.mutex);
    moved = move();
  }
  if (moved) add({*moved, piece.addresses.size}, piece.size_class, piece.fence.owner);
}

SegmentOwner::Piece& SegmentOwner::add(Range addresses, SizeClass kind, StreamIndex stream) {
  Piece& piece = pieces_[addresses.start] = {addresses, kind, next_serial_++, {stream, 0}};
  list_as_unused(piece);
  offer(piece);
  held_ += addresses.size;
  context_.statistics.take(kind, addresses.size);
  ++context_.statistics.totals.maps;
  note(History::Action::segment_allocated, piece);
  return piece;
}

SegmentOwner::Piece SegmentOwner::remove(Address start) {
  const auto found = pieces_.find(start);
  unlist(found->second);
  withdraw(found->second);
  const Piece piece = pieces_.extract(found).mapped();
  held_ -= piece.addresses.size;
  context_.statistics.give_back(piece.size_class, piece.addresses.size);
  ++context_.statistics.totals.unmaps;
  note(History::Action::segment_freed, piece);
  return piece;
}

SegmentOwner::Piece* SegmentOwner::take_over(StreamIndex stream, std::vector<Piece*> suitable) {
  if (is_private() || suitable.empty()) return nullptr;
  const auto freed_at = [](const Piece* piece) { return piece->fence.epoch; };
  context_.fences.advance(freed_at(std::ranges::max(suitable, {}, freed_at)));
  const StreamFences::Horizon horizon = context_.fences.horizon(stream);
  std::erase_if(suitable, [&](const Piece* piece) { return !horizon.admits(piece->fence); });
  if (suitable.empty()) return nullptr;

  Piece* best = std::ranges::min(suitable, {}, [](Piece* piece) {
    return std::pair(piece->addresses.size, piece->addresses.start);
  });
  withdraw(*best);
  unlist(*best);
  best->fence.owner = stream;
  list_as_unused(*best);
  offer(*best);
  return best;
}

Placed SegmentOwner::occupy(Piece& piece, Range block) {
  set_used(piece, piece.used + block.size);
  return {block.start, piece.size_class};
}

void SegmentOwner::vacate(Piece& piece, std::size_t size, Epoch epoch) {
  piece.fence.epoch = std::max(piece.fence.epoch, epoch);
  set_used(piece, piece.used - size);
}

const SegmentOwner::Piece& SegmentOwner::piece_at(Address address) const {
  return std::prev(pieces_.upper_bound(address))->second;
}

SegmentOwner::Piece& SegmentOwner::piece_at(Address address) {
  return std::prev(pieces_.upper_bound(address))->second;
}

void SegmentOwner::release_unused(std::optional<Address> only) {
  if (context_.fences.may_be_capturing()) return;
  const StreamFences::Horizon passed = context_.fences.horizon(std::nullopt);
  std::vector<Address> unused;
  const auto consider = [&](const Piece& piece) {
    if (piece.used == 0 && passed.admits(piece.fence)) unused.push_back(piece.addresses.start);
  };
  if (!only) {
    for (const Piece* piece : unused_) consider(*piece);
  } else if (const auto after = pieces_.upper_bound(*only); after != pieces_.begin()) {
    const Piece& piece = std::prev(after)->second;
    if (piece.addresses.overlaps({*only, 1})) consider(piece);
  }
  for (const Address start : unused) remove(start);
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

void SegmentOwner::set_used(Piece& piece, std::size_t used) {
  if (piece.used == 0) unlist(piece);
  if (used == 0) list_as_unused(piece);
  context_.statistics.change_use(piece.size_class, piece.addresses.size,
                                 std::exchange(piece.used, used), used);
}

void SegmentOwner::list_as_unused(Piece& piece) {
  piece.place_among_unused = unused_.size();
  unused_.push_back(&piece);
  unused_bytes_ += piece.addresses.size;
  unused_by_fence_.resize(std::max<std::size_t>(unused_by_fence_.size(), piece.fence.owner + 1));
  unused_by_fence_[piece.fence.owner][piece.fence.epoch] += piece.addresses.size;
}

void SegmentOwner::unlist(const Piece& piece) {
  const std::size_t place = piece.place_among_unused;
  unused_[place] = unused_.back();
  unused_[place]->place_among_unused = place;
  unused_.pop_back();
  unused_bytes_ -= piece.addresses.size;
  std::map<Epoch, std::size_t>& epochs = unused_by_fence_[piece.fence.owner];
  const auto bytes = epochs.find(piece.fence.epoch);
  if ((bytes->second -= piece.addresses.size) == 0) epochs.erase(bytes);
}

void SegmentOwner::note(History::Action action, const Piece& piece) {
  context_.history.note(action, piece.addresses.start, piece.addresses.size,
                        context_.fences.stream(piece.fence.owner).id, id());
}

}  // namespace keel
